#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "bitgauge/data.h"

namespace bitgauge::data {

/// The label that stands in the row of each sample of these files of text.
std::vector<std::int64_t> own_labels(std::span<const std::filesystem::path> files,
                                     const TextOptions& options);

}  // namespace bitgauge::data
