#include "data/table.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "core/fail.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

std::string to_utf8(std::string bytes, const std::string& name) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return bytes;
  std::u16string units;
  for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(static_cast<std::uint8_t>(bytes[i + (big_endian ? 0 : 1)]) << 8 |
                                   static_cast<std::uint8_t>(bytes[i + (big_endian ? 1 : 0)]));
  }
  try {
    return std::filesystem::path(units).string();  // The standard library's one lasting way to UTF-8.
  } catch (const std::filesystem::filesystem_error&) {
    fail("{} is not valid UTF-16; save it as UTF-8", name);
  }
}

/// Calls `visit(row)` for each row that is not blank. Returns the line of a quote that never closes, or 0.
template <class Visit>
std::int64_t split(std::string_view text, char separator, const Visit& visit) {
  std::int64_t line = 1;
  Row row{line};
  std::string cell;
  bool quoted = false;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    const char letter = i < text.size() ? text[i] : '\n';
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    const bool ends_line = letter == '\n' || (letter == '\r' && next != '\n');
    if (ends_line) ++line;
    if (quoted && letter == '"' && next == '"') {
      cell += text[++i];
    } else if (letter == '"' && (quoted || trim(cell).empty())) {
      quoted = !quoted;
    } else if (quoted || (letter != separator && !ends_line)) {
      cell += letter;
    } else {
      row.cells.emplace_back(trim(cell));
      cell.clear();
      if (!ends_line) continue;
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (!row.cells.empty()) visit(row);
      row = {line};
    }
  }
  return quoted ? row.line : 0;
}

/// The first mark that most of the opening lines hold. Commas come late, because they also occur in names.
char choose_separator(std::string_view text) {
  constexpr std::size_t opening_bytes = 65'536;
  for (const char separator : {'\t', ';', ',', '|'}) {
    std::int64_t balance = 0;
    split(text.substr(0, opening_bytes), '\n', [&](const Row& row) {
      balance += row.cells.front().find(separator) == std::string::npos ? -1 : 1;
    });
    if (balance > 0) return separator;
  }
  return '\n';
}

}  // namespace

std::vector<Row> parse_table(std::string bytes, const std::string& name) {
  const std::string text = to_utf8(std::move(bytes), name);
  if (text.find('\0') != std::string::npos) fail("{} is not a text file; save it as CSV, in UTF-8", name);
  const char separator = choose_separator(text);
  std::vector<Row> rows;
  const std::int64_t open_quote = split(text, separator, [&](Row& row) {
    const std::string_view first = row.cells.front();
    if (const std::size_t space = first.find_last_of(" \t"); separator == '\n' && space != first.npos) {
      row.cells = {std::string(trim(first.substr(0, space))), std::string(first.substr(space + 1))};
    }
    rows.push_back(std::move(row));
  });
  if (open_quote != 0) fail("line {} of {} opens a quotation that never closes", open_quote, name);
  return rows;
}

}  // namespace bitgauge::data
