// Rows of text, as a person, a script or a spreadsheet saved them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/tables/lines.h"

namespace bitgauge::data {

struct Dialect {
  /// A line feed stands for none: each row is one cell.
  char separator = '\n';
  /// Whether a cell that begins with a quotation mark is quoted.
  bool quotes = true;
};

struct Row {
  enum class Flaw : std::uint8_t { none, text_after_quote, open_quote };

  /// Counted from 1.
  std::int64_t line = 0;
  /// Unquoted. One at least is not blank.
  std::vector<std::string> cells;
  Flaw flaw = Flaw::none;

  /// How many cells there are up to the last that is not blank.
  std::size_t width() const;
};

/// The next row that is not blank.
std::optional<Row> next_row(Lines& lines, Dialect dialect);

/// Throws an Error that describes the flaw of `row`.
[[noreturn]] void refuse(const Row& row, const Lines& lines);

/// The rows of the first 64 KiB, by which a table is judged.
std::vector<Row> opening_rows(Lines& lines, Dialect dialect);

/// Of the tab, semicolon, comma and bar, the one that splits most of the opening rows, and most evenly.
Dialect find_dialect(Lines& lines);

/// All rows, with their cells trimmed and no blank cell at the end. A table without a separator is split at
/// each row's last space.
std::vector<Row> read_table(Lines& lines);

}  // namespace bitgauge::data
