#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

namespace bitgauge::data {

/// The JSON object in a file of a model's folder, or nothing if there is no such file.
std::optional<nlohmann::json> read_configuration(const std::filesystem::path& path);

}  // namespace bitgauge::data
