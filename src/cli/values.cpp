#include "cli/values.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include <fmt/ranges.h>
#include "core/fail.h"
#include "core/names.h"
#include "data/text.h"

namespace bitgauge::cli {
namespace {

/// Empty parts are kept, so there is always at least one.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

/// Always decimal: schedulers pad numbers with zeros.
bool parse_number(std::string_view text, auto& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

}  // namespace

std::vector<std::int64_t> parse_size(const std::vector<std::string>& words) {
  std::vector<std::int64_t> size;
  for (const std::string& word : words) {
    for (const std::string& part : split(word, 'x')) {
      if (!parse_number(part, size.emplace_back()))
        fail<ValueError>("--size must be a number or HEIGHTxWIDTH, but is {}", quote(word));
    }
  }
  return size;
}

Shard parse_shard(const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  Shard shard;
  if (parts.size() != 2 || !parse_number(parts[0], shard.index) || !parse_number(parts[1], shard.count))
    fail<ValueError>("--shard must be I/N, such as 0/4, but is {}", quote(text));
  return shard;
}

void add_output_kind(OutputKinds& kinds, const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const std::optional<OutputKind> kind =
      equals == std::string::npos ? std::nullopt : from_word<OutputKind>(text.substr(equals + 1));
  if (!kind) {
    fail<ValueError>("--output-kind must be NAME=KIND, where KIND is one of {}, but is {}",
                     fmt::join(names_of<OutputKind>, "|"), quote(text));
  }
  const auto [entry, is_new] = kinds.try_emplace(text.substr(0, equals), *kind);
  if (!is_new) fail<ValueError>("--output-kind names {} twice", quote(entry->first));
}

void add_state(StepOptions& steps, const std::string& text) {
  const std::vector<std::string> names = split(text, '=');
  if (names.size() != 2 || names[0].empty() || names[1].empty())
    fail<ValueError>("--state must be OUT=IN, but is {}", quote(text));
  if (!steps.state.try_emplace(names[0], names[1]).second)
    fail<ValueError>("--state names {} twice", quote(names[0]));
}

void add_constant(StepOptions& steps, const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const std::string word = equals == std::string::npos ? "" : data::lower_case(text.substr(equals + 1));
  double value = word == "true" ? 1 : 0;
  if (word != "true" && word != "false" && !parse_number(word, value))
    fail<ValueError>("--set must be NAME=VALUE with a number, true or false, but is {}", quote(text));
  if (!steps.constants.try_emplace(text.substr(0, equals), value).second)
    fail<ValueError>("--set names {} twice", quote(text.substr(0, equals)));
}

void add_shape(ProfileOptions& options, const std::string& text) {
  const std::size_t mark = text.find_last_of("=:");
  std::string lengths = text.substr(mark + 1);
  std::ranges::replace(lengths, ',', 'x');
  std::vector<std::int64_t> shape;
  for (const std::string& part : split(lengths, 'x')) {
    if (shape.empty() && part == "N") {
      shape.push_back(ProfileOptions::batch_axis);
    } else if (!parse_number(part, shape.emplace_back()) || shape.back() < 1) {
      fail<ValueError>("--shape must be positive lengths, such as input_ids=1x128 or Nx3x224x224, but is {}",
                       quote(text));
    }
  }
  options.shapes[mark == std::string::npos ? "" : text.substr(0, mark)] = shape;
}

}  // namespace bitgauge::cli
