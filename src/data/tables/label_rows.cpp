#include "data/tables/label_rows.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <ranges>
#include <span>

#include "core/fail.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

using Column = std::optional<std::size_t>;

/// The column with the earliest of `titles`. Case, spaces and punctuation do not count.
Column find_column(const Row& header, std::initializer_list<std::string_view> titles) {
  for (const std::string_view title : titles) {
    for (std::size_t column = 0; column < header.cells.size(); ++column) {
      if (letters_of(header.cells[column]) == title) return column;
    }
  }
  return std::nullopt;
}

Column key_column(const Row& header, bool prefer_files) {
  const Column file = find_column(header, {"path", "filepath", "imagepath", "file", "filename", "imagename",
                                           "image", "img", "imageid", "audiopath", "audio", "clip", "name"});
  const Column index = find_column(header, {"index", "idx", "sample"});
  if (prefer_files) return file ? file : find_column(header, {"id", "sample"});
  return index ? index : file;
}

bool is_number(const std::string& cell) { return parse_index(trim(cell, "-")).has_value(); }

/// Whether the rows count off 0 to N - 1, or 1 to N, in any order. Two rows may do so by chance.
bool counts_off(const std::vector<LabelRow>& rows) {
  if (rows.size() < 3) return false;
  std::vector<std::int64_t> labels(rows.size());
  std::ranges::transform(rows, labels.begin(), &LabelRow::label);
  std::ranges::sort(labels);
  return labels[0] <= 1 &&
         std::ranges::equal(labels, std::views::iota(labels[0], labels[0] + std::ssize(rows)));
}

struct Columns {
  Column key;
  std::size_t label;
};

/// Whatever the header leaves open is settled by the first row of data.
Columns choose_columns(const Row& header, const Row& first, bool prefer_files, const std::string& name) {
  Column key = key_column(header, prefer_files);
  Column label = label_column(header);
  std::vector<std::size_t> numbers;
  std::vector<std::size_t> words;
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    if (column == key || column == label || first.cells[column].empty()) continue;
    (is_number(first.cells[column]) ? numbers : words).push_back(column);
  }
  if (!label) {
    const bool numbered_rows = numbers.size() == 2 && words.empty() && !key;
    if (numbers.size() != 1 && !numbered_rows) {
      fail("cannot tell which column of {} holds the labels; add a header that calls it \"label\"", name);
    }
    label = numbers.back();
    numbers.pop_back();
  }
  if (!key && !numbers.empty() && (!prefer_files || words.empty())) key = numbers.front();
  if (!key && !words.empty()) key = words.front();
  return {key, *label};
}

}  // namespace

std::optional<std::size_t> label_column(const Row& header) {
  return find_column(header, {"labelid", "labelindex", "labelidx", "classid", "classindex", "classidx",
                              "label", "labels", "target", "class", "category", "y"});
}

std::optional<std::int64_t> parse_index(std::string_view text) {
  double value = -1;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ptr != text.data() + text.size())
    return std::nullopt;
  if (!(value >= 0 && value < 0x1p53) || value != std::floor(value)) return std::nullopt;
  return static_cast<std::int64_t>(value);
}

std::int64_t parse_label(std::string_view cell, std::int64_t line, const std::string& name) {
  if (const std::optional<std::int64_t> label = parse_index(cell)) return *label;
  fail("line {} of {} has the label {}, but a label is a class index, a whole number from 0 up", line, name,
       quote(cell));
}

std::vector<LabelRow> label_rows(const std::vector<Row>& table, bool prefer_files, const std::string& name) {
  const auto has_number = [](const Row& row) { return std::ranges::any_of(row.cells, is_number); };
  // A title may hold a number, so a header that we know outranks the first row that looks like data.
  const auto known_header = std::ranges::find_if(
      table, [&](const Row& row) { return !has_number(row) && label_column(row).has_value(); });
  auto first_number = std::ranges::find_if(table, has_number);
  // pandas calls a nameless column 0.
  if (first_number != table.end() && first_number->cells == std::vector<std::string>{"", "0"}) ++first_number;
  constexpr std::ptrdiff_t most_title_rows = 4;
  const bool has_header = known_header != table.end() && known_header - first_number <= most_title_rows;
  const auto first = has_header ? known_header + 1 : first_number;
  if (first == table.end()) fail("{} holds no labels; each must be a class index, such as 207", name);

  const Row header = has_header ? *known_header : first != table.begin() ? *(first - 1) : Row();
  const Columns columns = choose_columns(has_header ? header : Row(), *first, prefer_files, name);
  if (!has_header && find_column(header, {"index", "idx", "id", "sample"}) == columns.label) {
    fail("{} has no column of labels, only one called {}; if that holds them, call it \"label\"", name,
         quote(header.cells[columns.label]));
  }
  std::vector<LabelRow> rows;
  for (const Row& row : std::span(first, table.end())) {
    if (has_header && row.cells == known_header->cells) continue;  // Two files joined end to end.
    if (row.cells.front().starts_with('#') && !has_number(row)) continue;
    const auto cell = [&](Column column) {
      return column && *column < row.cells.size() ? row.cells[*column] : "";
    };
    rows.push_back({row.line, cell(columns.key), parse_label(cell(columns.label), row.line, name)});
  }
  if (!has_header && columns.label == 0 && counts_off(rows)) {
    fail(
        "{} seems to have lost its labels: its first column only numbers the rows; if those numbers are the "
        "classes, add a header that calls them \"label\"",
        name);
  }
  return rows;
}

}  // namespace bitgauge::data
