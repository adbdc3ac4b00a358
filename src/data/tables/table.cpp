#include "data/tables/table.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "core/fail.h"
#include "data/size_limits.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

/// Adds the cells of one line to `row`, whose last cell is open, and `quoted` if the line before ended so.
void split(std::string_view line, Dialect dialect, Row& row, bool& quoted) {
  bool begun = quoted;
  bool closed = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    std::string& cell = row.cells.back();
    const char letter = line[i];
    if (quoted && letter == '"' && line.substr(i + 1).starts_with('"')) {
      cell += line[++i];
    } else if (quoted && letter == '"') {
      quoted = false;
      closed = true;
    } else if (quoted) {
      cell += letter;
    } else if (letter == dialect.separator) {
      row.cells.emplace_back();
      begun = closed = false;
    } else if (letter == '"' && dialect.quotes && !begun) {
      cell.clear();
      quoted = begun = true;
    } else {
      const bool blank = letter == ' ' || letter == '\t';
      if (closed && !blank) row.flaw = Row::Flaw::text_after_quote;
      if (!closed || row.flaw != Row::Flaw::none || !blank) cell += letter;
      begun = begun || !blank;
    }
  }
}

}  // namespace

std::size_t Row::width() const {
  std::size_t count = cells.size();
  while (count > 0 && trim(cells[count - 1]).empty()) --count;
  return count;
}

std::optional<Row> next_row(Lines& lines, Dialect dialect) {
  while (true) {
    const Lines::Place start = lines.place();
    std::optional<std::string> line = lines.next();
    if (!line) return std::nullopt;
    Row row{start.line, {""}};
    bool quoted = false;
    split(*line, dialect, row, quoted);
    while (quoted && lines.place().offset - start.offset <= limits::row_bytes && (line = lines.next())) {
      row.cells.back() += '\n';
      split(*line, dialect, row, quoted);
    }
    if (quoted) row.flaw = Row::Flaw::open_quote;
    if (quoted || row.width() > 0) return row;
  }
}

void refuse(const Row& row, const Lines& lines) {
  if (row.flaw == Row::Flaw::text_after_quote) {
    fail(
        "{} has text after a closing quotation mark; put the whole cell in quotation marks, and double those "
        "in it",
        lines.describe(row.line));
  }
  if (lines.place().offset >= lines.file().size()) {
    fail("{} opens a quotation that never closes", lines.describe(row.line));
  }
  fail("{} opens a quotation that does not close within the limit of {} MiB", lines.describe(row.line),
       limits::row_bytes / limits::mebibyte);
}

std::vector<Row> opening_rows(Lines& lines, Dialect dialect) {
  constexpr std::int64_t opening_bytes = 65'536;
  std::vector<Row> rows;
  lines.seek({});
  while (lines.place().offset < opening_bytes) {
    std::optional<Row> row = next_row(lines, dialect);
    if (!row) break;
    rows.push_back(std::move(*row));
  }
  lines.seek({});
  return rows;
}

Dialect find_dialect(Lines& lines) {
  Dialect best;
  double best_share = 0;
  // Commas come late, because they also occur in names.
  for (const char separator : {'\t', ';', ',', '|'}) {
    const std::vector<Row> rows = opening_rows(lines, {separator});
    std::map<std::size_t, double> rows_by_length;
    std::size_t split_rows = 0;
    for (const Row& row : rows) {
      // A tab at either end of a line is only a blank.
      const auto filled =
          std::ranges::count_if(row.cells, [](const auto& cell) { return !trim(cell).empty(); });
      if (row.cells.size() == 1 || (separator == '\t' && filled < 2)) continue;
      ++split_rows;
      ++rows_by_length[row.cells.size()];
    }
    for (const auto& [length, count] : rows_by_length) {
      const double share = count / static_cast<double>(rows.size());
      if (2 * split_rows <= rows.size() || share <= best_share) continue;
      best = {separator};
      best_share = share;
    }
  }
  return best;
}

std::vector<Row> read_table(Lines& lines) {
  const Dialect dialect = find_dialect(lines);
  std::vector<Row> rows;
  while (std::optional<Row> row = next_row(lines, dialect)) {
    if (row->flaw == Row::Flaw::open_quote) refuse(*row, lines);
    row->cells.resize(row->width());
    for (std::string& cell : row->cells) cell = std::string(trim(cell));
    const std::string_view first = row->cells.front();
    if (const std::size_t space = first.find_last_of(" \t");
        dialect.separator == '\n' && space != first.npos) {
      row->cells = {std::string(trim(first.substr(0, space))), std::string(first.substr(space + 1))};
    }
    rows.push_back(std::move(*row));
  }
  return rows;
}

}  // namespace bitgauge::data
