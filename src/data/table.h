// Rows of text, as a person, a script or a spreadsheet saved them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bitgauge::data {

struct Row {
  /// Counted from 1.
  std::int64_t line = 0;
  /// Unquoted and trimmed. The last is never empty.
  std::vector<std::string> cells;
};

/// Splits UTF-8 or UTF-16 text at tabs, semicolons, commas or bars, whichever most rows have, or else at each
/// row's last space. Blank rows are dropped. `name` is for messages.
std::vector<Row> parse_table(std::string bytes, const std::string& name);

}  // namespace bitgauge::data
