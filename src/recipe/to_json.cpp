// Written by hand, to keep each list on one line and each float32 in its shortest form.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "recipe/json.h"
#include "recipe/packed.h"

namespace bitgauge::recipe {
namespace {

using Lines = std::vector<std::string>;

std::string text(std::string_view words) try {
  return nlohmann::json(words).dump(-1, ' ', true);
} catch (const nlohmann::json::exception&) {
  fail("a recipe cannot hold the name {}, which is not UTF-8", quote(words));
}

std::string list(const auto& items) { return fmt::format("[{}]", fmt::join(items, ", ")); }

std::string names(Lines words) {
  for (std::string& word : words) word = text(word);
  return list(words);
}

/// Adding 0 turns -0 into 0, as reading it would.
std::string bounds(const Range& range) { return list(std::array{range.min + 0, range.max + 0}); }

std::string block(std::string_view brackets, const Lines& lines, int depth) {
  if (lines.empty()) return std::string(brackets);
  const std::string margin = '\n' + std::string(2 * static_cast<std::size_t>(depth), ' ');
  const std::string between = ',' + margin + "  ";
  return fmt::format("{}{}  {}{}{}", brackets[0], margin, fmt::join(lines, between), margin, brackets[1]);
}

std::string field(std::string_view key, const std::string& value) { return text(key) + ": " + value; }

std::string describe(const Entry& entry) {
  Lines lines{field("name", text(entry.name)), field("op", text(entry.op_type)),
              field("format", text(word_for(entry.rung))), field("reason", text(entry.reason))};
  if (entry.rung == Rung::blocks) {
    lines.push_back(field("bits", std::to_string(entry.blocks.format.bits)));
    lines.push_back(field("block", std::to_string(entry.blocks.format.block)));
    if (!entry.float_inputs.empty())
      lines.push_back(field("float_inputs", fmt::format("[{}]", fmt::join(entry.float_inputs, ", "))));
  }
  if (!entry.reads.empty()) lines.push_back(field("reads", names(entry.reads)));
  if (!entry.gives.empty()) lines.push_back(field("gives", names(entry.gives)));
  const auto add_rescaling = [&](std::string_view key, const std::optional<Rescaling>& rescaling) {
    if (!rescaling) return;
    lines.push_back(field(
        key,
        block("{}", {field("range", bounds(rescaling->range)), field("factors", list(rescaling->factors))},
              3)));
  };
  add_rescaling("input_rescaling", entry.input_rescaling);
  add_rescaling("output_rescaling", entry.output_rescaling);
  if (!entry.weight_shares.empty()) lines.push_back(field("weight_shares", list(entry.weight_shares)));
  if (!entry.input_means.empty()) lines.push_back(field("input_means", list(entry.input_means)));
  if (const auto& [limit, steps] = entry.compensation; steps) {
    lines.push_back(field("compensation", fmt::format(R"({{"limit": {}, "count": {}, "offsets": "{}"}})",
                                                      limit, steps->size(), pack(*steps))));
  }
  if (const auto& [format, rounded_for, bytes, multiplies_floats] = entry.blocks; bytes) {
    const std::string packed = bytes->read([](std::string_view all) {
      return pack({reinterpret_cast<const std::int8_t*>(all.data()), all.size()});
    });
    lines.push_back(
        field("rounding", fmt::format(R"({{"bits": {}, "block": {}, "count": {}, "bytes": "{}"}})",
                                      rounded_for.bits, rounded_for.block, bytes->size(), packed)));
  }
  return block("{}", lines, 2);
}

}  // namespace

std::string to_json(const Recipe& recipe) {
  Lines layers;
  for (const Entry& entry : recipe.layers) layers.push_back(describe(entry));
  Lines ranges;
  for (const auto& [tensor, range] : recipe.ranges) ranges.push_back(field(tensor, bounds(range)));
  const std::string model =
      fmt::format(R"({{"bytes": {}, "crc32": {}}})", recipe.model.bytes, recipe.model.crc);
  Lines lines{field("version", std::to_string(version)), field("model", model),
              field("target", text(word_for(recipe.target.name)))};
  if (recipe.target.format != NumberFormat::int8)
    lines.push_back(field("number_format", text(word_for(recipe.target.format))));
  if (recipe.fuses) lines.push_back(field("fuse_decoder", "true"));
  if (recipe.fuses_encoder) lines.push_back(field("fuse_encoder", "true"));
  if (recipe.size_was_chosen) lines.push_back(field("size_was_chosen", "true"));
  lines.push_back(field("ranges", block("{}", ranges, 1)));
  lines.push_back(field("layers", block("[]", layers, 1)));
  std::string whole = block("{}", lines, 0) + '\n';
  if (std::ssize(whole) > most_bytes)
    fail("the recipe would have {} bytes, and one of over {} cannot be read", whole.size(), most_bytes);
  return whole;
}

}  // namespace bitgauge::recipe
