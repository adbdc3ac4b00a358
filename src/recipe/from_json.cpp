#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "core/fail.h"
#include "formats/blocks.h"
#include "recipe/json.h"
#include "recipe/packed.h"

namespace bitgauge::recipe {
namespace {

using Json = nlohmann::json;

constexpr double largest_float = std::numeric_limits<float>::max();

/// A part of the document, with the words by which a message finds it.
class Part {
 public:
  Part(const Json& json, std::string place) : json_(json), place_(std::move(place)) {}

  [[noreturn]] void refuse(std::string_view rule) const {
    constexpr std::size_t most_shown = 40;
    const std::string shown = json_.dump(-1, ' ', true, Json::error_handler_t::replace);
    fail("{} must be {}, but is {}{}", place_, rule, shown.substr(0, most_shown),
         shown.size() > most_shown ? "..." : "");
  }

  Part called(std::string place) const { return {json_, std::move(place)}; }

  const Json& object() const {
    if (!json_.is_object()) refuse("an object");
    return json_;
  }
  const Json& array() const {
    if (!json_.is_array()) refuse("a list");
    return json_;
  }

  /// A misspelt key would otherwise change nothing, silently.
  void allow_only(std::initializer_list<std::string_view> keys) const {
    for (const auto& item : object().items()) {
      if (std::ranges::count(keys, item.key()) == 0)
        fail("{} has the unknown key {}; the keys are {}", place_, quote(item.key()),
             fmt::join(keys.begin(), keys.end(), ", "));
    }
  }

  std::optional<Part> find(const std::string& key) const {
    if (!object().contains(key)) return std::nullopt;
    return Part(json_.at(key), fmt::format("{} of {}", quote(key), place_));
  }
  Part at(const std::string& key) const {
    if (std::optional<Part> found = find(key)) return *found;
    fail("{} has no {}", place_, quote(key));
  }

  std::string text() const {
    if (!json_.is_string()) refuse("text in quotes");
    return json_.get<std::string>();
  }

  bool truth() const {
    if (!json_.is_boolean()) refuse("true or false");
    return json_.get<bool>();
  }

  std::vector<std::string> texts() const {
    std::vector<std::string> result;
    for (const Json& each : array()) result.push_back(Part(each, "each of " + place_).text());
    return result;
  }

  template <class Enum>
  Enum word() const {
    if (const std::optional<Enum> value = from_word<Enum>(text())) return *value;
    refuse(fmt::format("one of {}", fmt::join(names_of<Enum>, ", ")));
  }

  std::uint64_t count(std::uint64_t most) const {
    if (!json_.is_number_unsigned() || json_.get<std::uint64_t>() > most) refuse("a whole number");
    return json_.get<std::uint64_t>();
  }

  /// In rising order, each once.
  std::vector<std::int64_t> positions() const {
    std::set<std::int64_t> found;
    for (const Json& each : array())
      found.insert(static_cast<std::int64_t>(Part(each, "each of " + place_).count(1 << 30)));
    return {found.begin(), found.end()};
  }

  /// `least` and `most` are given as `rule` says them.
  std::vector<float> numbers(double least, double most, std::string_view rule) const {
    std::vector<float> result;
    for (const Json& each : array()) {
      if (!each.is_number() || !(each.get<double>() >= least && each.get<double>() <= most))
        Part(each, fmt::format("number {} of {}", result.size() + 1, place_)).refuse(rule);
      result.push_back(static_cast<float>(each.get<double>()));
    }
    return result;
  }

  Range range() const {
    const auto bound = [&](std::size_t index) {
      return json_[index].is_number() ? json_[index].get<double>() : NAN;
    };
    // A search may overshoot the largest float by part of a step.
    if (!json_.is_array() || json_.size() != 2 || !(bound(0) <= 0 && bound(1) >= 0 && bound(0) < bound(1)) ||
        bound(1) - bound(0) > 4 * largest_float)
      refuse("[low, high] with low ≤ 0 ≤ high, and low < high");
    return {bound(0), bound(1)};
  }

 private:
  const Json& json_;
  std::string place_;
};

std::optional<Rescaling> read_rescaling(const std::optional<Part>& part) {
  if (!part) return std::nullopt;
  part->allow_only({"range", "factors"});
  return Rescaling{part->at("range").range(), part->at("factors").numbers(1e-12, 1e12, "from 1e-12 to 1e12")};
}

formats::Offsets read_compensation(const Part& part) {
  part.allow_only({"limit", "count", "offsets"});
  const auto limit = static_cast<int>(part.at("limit").count(std::numeric_limits<std::int8_t>::max()));
  const Part offsets = part.at("offsets");
  std::optional<std::vector<std::int8_t>> steps =
      unpack(offsets.text(), part.at("count").count(std::numeric_limits<std::int32_t>::max()));
  if (!steps) offsets.refuse("as bitgauge wrote it");
  return {limit, std::make_shared<const std::vector<std::int8_t>>(std::move(*steps))};
}

formats::BlockFormat read_block_format(const Part& part) {
  const auto number = [&](const std::string& key) { return static_cast<int>(part.at(key).count(1 << 30)); };
  const formats::BlockFormat format{number("bits"), number("block")};
  if (!is_valid(formats::BlockFormat{format.bits, formats::smallest_block})) part.at("bits").refuse("4 or 8");
  if (!is_valid(format)) part.at("block").refuse("16, 32, 64, 128 or 256");
  return format;
}

Blocks read_blocks(const Part& layer) {
  Blocks blocks{read_block_format(layer)};
  const std::optional<Part> part = layer.find("rounding");
  if (!part) return blocks;
  part->allow_only({"bits", "block", "count", "bytes"});
  blocks.rounded_for = read_block_format(*part);
  const Part text = part->at("bytes");
  const auto bytes = unpack(text.text(), part->at("count").count(std::numeric_limits<std::int32_t>::max()));
  if (!bytes) text.refuse("as bitgauge wrote it");
  blocks.bytes = std::make_shared<const ir::Blob>(std::string(bytes->begin(), bytes->end()));
  return blocks;
}

Entry read_entry(const Part& numbered) {
  Entry entry{.name = numbered.at("name").text()};
  const Part part = numbered.called("layer " + quote(entry.name));
  part.allow_only({"name", "op", "format", "reason", "reads", "gives", "input_rescaling", "output_rescaling",
                   "weight_shares", "input_means", "compensation", "bits", "block", "rounding",
                   "float_inputs"});
  entry.rung = part.at("format").word<Rung>();
  if (entry.rung == Rung::blocks) entry.blocks = read_blocks(part);
  if (const auto inputs = part.find("float_inputs")) entry.float_inputs = inputs->positions();
  if (const auto op_type = part.find("op")) entry.op_type = op_type->text();
  if (const auto reason = part.find("reason")) entry.reason = reason->text();
  if (const auto reads = part.find("reads")) entry.reads = reads->texts();
  if (const auto gives = part.find("gives")) entry.gives = gives->texts();
  entry.input_rescaling = read_rescaling(part.find("input_rescaling"));
  entry.output_rescaling = read_rescaling(part.find("output_rescaling"));
  if (const auto shares = part.find("weight_shares"))
    entry.weight_shares = shares->numbers(0.001, 1, "from 0.001 to 1");
  if (const auto means = part.find("input_means"))
    entry.input_means = means->numbers(-1e30, 1e30, "from -1e30 to 1e30");
  if (const auto compensation = part.find("compensation"))
    entry.compensation = read_compensation(*compensation);
  return entry;
}

/// Of two equal keys the parser would keep the last, and it would follow any depth.
Json parse(std::string_view text) {
  constexpr int most_depth = 8;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > most_depth) fail("it is nested more deeply than any recipe");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second)
      fail("one object has the key {} twice", quote(parsed.get<std::string>()));
    return true;
  };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) fail("it is in UTF-16; save it as UTF-8");
  try {
    return Json::parse(text, watch, true, true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not JSON: {}", printable(message.substr(message.find("] ") + 2, 300)));
  }
}

Recipe read(const Part& document) {
  if (const std::uint64_t found = document.at("version").count(1'000'000); found != version)
    fail("it has version {}, and this release of bitgauge reads version {}", found, version);
  document.allow_only({"version", "model", "target", "number_format", "fuse_decoder", "fuse_encoder",
                       "size_was_chosen", "ranges", "layers"});
  const Part model = document.at("model");
  model.allow_only({"bytes", "crc32"});
  Recipe recipe{.model = {model.at("bytes").count(std::numeric_limits<std::uint64_t>::max()),
                          static_cast<std::uint32_t>(
                              model.at("crc32").count(std::numeric_limits<std::uint32_t>::max()))},
                .target = document.at("target").word<Target>()};
  if (const auto format = document.find("number_format")) recipe.target.format = format->word<NumberFormat>();
  if (const auto fuse = document.find("fuse_decoder")) recipe.fuses = fuse->truth();
  if (const auto fuse = document.find("fuse_encoder")) recipe.fuses_encoder = fuse->truth();
  if (const auto chosen = document.find("size_was_chosen")) recipe.size_was_chosen = chosen->truth();
  const Part ranges = document.at("ranges");
  for (const auto& item : ranges.object().items())
    recipe.ranges[item.key()] = Part(item.value(), "the range of tensor " + quote(item.key())).range();
  std::set<std::string> names;
  const Part layers = document.at("layers");
  for (const Json& layer : layers.array()) {
    const Entry& entry =
        recipe.layers.emplace_back(read_entry({layer, fmt::format("layer number {}", names.size() + 1)}));
    if (!names.insert(entry.name).second) fail("layer {} is there twice", quote(entry.name));
  }
  return recipe;
}

}  // namespace

Recipe from_json(std::string_view text, const std::string& origin) try {
  return read({parse(text), "the recipe"});
} catch (const Error& error) {
  fail("{}: {}", origin, error.what());
}

}  // namespace bitgauge::recipe
