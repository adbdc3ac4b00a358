#include "data/text/text_file.h"

#include <algorithm>

#include "core/fail.h"
#include "data/tables/label_rows.h"
#include "data/tables/unicode.h"
#include "data/text.h"
#include "data/text/columns.h"
#include "data/text/records.h"

namespace bitgauge::data {
namespace {

using nlohmann::json;
using Form = TextLayout::Form;

/// Many .tsv files quote nothing, and yet have texts that begin with a quotation mark. Such a file shows
/// itself by quotations that do not span a cell.
bool quotes_cells(Lines& lines) {
  lines.seek({});
  while (const std::optional<Row> row = next_row(lines, {'\t'})) {
    if (row->flaw != Row::Flaw::none) return false;
  }
  return true;
}

json checked_text(std::string text, const Lines& lines, std::int64_t line) {
  if (!is_utf8(text)) fail("{} is truncated or not UTF-8; save the file as UTF-8", lines.describe(line));
  return text;
}

std::optional<TextSample> next_line(Lines& lines) {
  const std::int64_t line = lines.place().line;
  std::optional<std::string> text = lines.next();
  if (!text) return std::nullopt;
  return TextSample{line, json::array({checked_text(std::move(*text), lines, line)})};
}

std::optional<TextSample> next_in_table(Lines& lines, const TextLayout& layout) {
  std::optional<Row> row = next_row(lines, layout.dialect);
  // A header comes again where two files were joined.
  while (row && (row->line < layout.first_line || row->cells == layout.header)) {
    row = next_row(lines, layout.dialect);
  }
  if (!row) return std::nullopt;
  if (row->flaw != Row::Flaw::none) refuse(*row, lines);
  if (row->width() > layout.width) {
    fail("{} has {} cells, but the table has {} columns; put quotation marks around a text that holds {}",
         lines.describe(row->line), row->width(), layout.width, quote({&layout.dialect.separator, 1}));
  }
  TextSample sample{row->line};
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    if (layout.columns[i] >= row->cells.size()) {
      fail("{} ends before the column {}", lines.describe(row->line), quote(layout.names[i]));
    }
    sample.parts.push_back(checked_text(row->cells[layout.columns[i]], lines, row->line));
  }
  if (layout.label_column && *layout.label_column < row->cells.size())
    sample.label = trim(row->cells[*layout.label_column]);
  return sample;
}

std::optional<TextSample> next_in_records(Lines& lines, const TextLayout& layout) {
  const std::optional<Record> record = next_record(lines);
  if (!record) return std::nullopt;
  TextSample sample{record->line};
  for (const std::string& key : layout.names) {
    const auto found = record->fields.find(key);
    if (found == record->fields.end()) fail("{} has no key {}", lines.describe(record->line), quote(key));
    const bool is_blank = found->is_null() || *found == json::array();
    if (!is_blank && !found->is_string() && !(layout.names.size() == 1 && is_conversation(*found))) {
      fail("{} has a value of type {} for {}, but needs a string{}", lines.describe(record->line),
           found->type_name(), quote(key),
           layout.names.size() == 1 ? R"(, or a list of messages with "role" and "content")" : "");
    }
    sample.parts.push_back(is_blank ? json("") : *found);
  }
  if (layout.label_name && record->fields.contains(*layout.label_name)) {
    const json& label = record->fields[*layout.label_name];
    sample.label = label.is_string() ? label.get<std::string>() : label.dump();
  }
  return sample;
}

bool is_blank(const json& part) {
  return part.is_string() && trim(part.get_ref<const std::string&>()).empty();
}

}  // namespace

TextLayout find_layout(const std::filesystem::path& path, Lines& lines, std::span<const std::string> asked) {
  const std::string suffix = lower_case(path.extension().string());
  TextLayout layout;
  std::vector<Column> columns{{std::string(bare_key), true}};
  if (holds_records(path)) {
    layout.form = Form::records;
    columns = opening_keys(lines);
  } else if (suffix != ".txt") {
    TableHead head = read_head(lines, suffix != ".tsv" || quotes_cells(lines), asked);
    columns = std::move(head.columns);
    layout = {.form = Form::table,
              .dialect = head.dialect,
              .width = columns.size(),
              .header = std::move(head.header),
              .first_line = head.first_line};
  }
  if (columns.empty()) fail("{} holds no text", lines.file().name());
  layout.columns = choose_columns(columns, asked, lines.file().name());
  for (const std::size_t column : layout.columns) layout.names.push_back(columns[column].name);
  Row names;
  for (const Column& column : columns) names.cells.push_back(column.name);
  layout.label_column = label_column(names);
  if (layout.label_column) layout.label_name = names.cells[*layout.label_column];
  lines.seek({});
  return layout;
}

std::optional<TextSample> next_sample(Lines& lines, const TextLayout& layout) {
  while (true) {
    std::optional<TextSample> sample = layout.form == Form::lines   ? next_line(lines)
                                       : layout.form == Form::table ? next_in_table(lines, layout)
                                                                    : next_in_records(lines, layout);
    if (!sample || !std::ranges::all_of(sample->parts, is_blank)) return sample;
  }
}

}  // namespace bitgauge::data
