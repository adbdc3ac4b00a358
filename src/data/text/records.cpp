#include "data/text/records.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "data/size_limits.h"
#include "data/tables/unicode.h"
#include "data/text.h"

namespace bitgauge::data {

using nlohmann::json;

/// Of a line that is not JSON, around the fault.
constexpr std::size_t shown_bytes = 24;

bool holds_records(const std::filesystem::path& path) {
  const std::string suffix = lower_case(path.extension().string());
  return suffix == ".jsonl" || suffix == ".json";
}

std::optional<Record> next_record(Lines& lines) {
  std::optional<std::string> text = lines.next();
  while (text && trim(*text).empty()) text = lines.next();
  if (!text) return std::nullopt;
  Record record{lines.place().line - 1};
  if (!is_utf8(*text))
    fail("{} is truncated or not UTF-8; save the file as UTF-8", lines.describe(record.line));
  const auto limit_depth = [&](int depth, json::parse_event_t, json&) {
    if (depth > limits::record_depth) {
      fail("{} is nested deeper than the limit of {} levels", lines.describe(record.line),
           limits::record_depth);
    }
    return true;
  };
  json value;
  try {
    value = json::parse(*text, limit_depth);
  } catch (const json::parse_error& error) {
    const std::size_t from =
        std::min(std::max<std::size_t>(error.byte, shown_bytes / 2) - shown_bytes / 2, text->size());
    fail("{} is truncated or not JSON, near {}; each line must hold one whole record, as in JSON Lines",
         lines.describe(record.line), quote(text->substr(from, shown_bytes)));
  } catch (const json::out_of_range&) {
    fail("{} holds a number that is too large", lines.describe(record.line));
  }
  if (value.is_array() && !is_conversation(value)) {
    fail(
        R"({} is a list, but not of messages with "role" and "content"; put each record on a line of its own)",
        lines.describe(record.line));
  }
  (value.is_object() ? record.fields : record.fields[bare_key]) = std::move(value);
  return record;
}

bool is_conversation(const json& value) {
  return value.is_array() &&
         std::ranges::all_of(value, [](const json& message) { return message.contains("role"); }) &&
         std::ranges::any_of(value, [](const json& message) { return message.contains("content"); });
}

std::vector<Column> opening_keys(Lines& lines) {
  constexpr int opening_records = 16;
  std::map<std::string, bool> has_text;
  lines.seek({});
  for (int count = 0; count < opening_records; ++count) {
    const std::optional<Record> record = next_record(lines);
    if (!record) break;
    for (const auto& [key, value] : record->fields.items()) {
      has_text[key] |= value.is_string() || is_conversation(value);
    }
  }
  std::vector<Column> keys;
  keys.reserve(has_text.size());
  for (const auto& [key, text] : has_text) keys.push_back({key, text});
  return keys;
}

}  // namespace bitgauge::data
