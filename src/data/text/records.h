// JSON Lines: one record on each line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "data/tables/lines.h"
#include "data/text/columns.h"

namespace bitgauge::data {

/// The key that a record gets if it is not an object.
constexpr std::string_view bare_key = "text";

struct Record {
  std::int64_t line = 0;
  nlohmann::json fields = nlohmann::json::object();
};

/// By its suffix.
bool holds_records(const std::filesystem::path& path);

/// Blank lines are passed over.
std::optional<Record> next_record(Lines& lines);

/// Whether it is a list of objects with a role, and with content in one at least.
bool is_conversation(const nlohmann::json& value);

/// The keys of the first records.
std::vector<Column> opening_keys(Lines& lines);

}  // namespace bitgauge::data
