#include "pipeline/blocks.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "blocks/harms.h"
#include "blocks/outliers.h"
#include "blocks/sizes.h"
#include "core/fail.h"
#include "core/option.h"
#include "formats/blocks.h"
#include "ir/files.h"
#include "passes/random_numbers.h"
#include "pipeline/options.h"
#include "plan/plan.h"
#include "recipe/json.h"

namespace bitgauge::pipeline {
namespace {

using blocks::Unit;

/// Unless the user says how many. More images or clips change the rounding no further, and all are held at
/// once.
constexpr std::int64_t most_samples = 128;

/// Rounded up, so that it can be given as it is printed.
std::string size_text(std::int64_t bytes) {
  const auto [unit, name] = bytes >= 1'000'000 ? std::pair{1e6, "MB"} : std::pair{1e3, "kB"};
  return fmt::format("{:.1f}{}", std::ceil(static_cast<double>(bytes) / unit * 10) / 10, name);
}

BlockSummary summarise(std::span<const Unit> units) {
  std::map<int, BlockSummary::Layer> by_position;
  for (const Unit& unit : units) {
    const formats::BlockFormat& format = unit.blocks.format;
    const std::optional<double> sqnr =
        unit.noise > 0 ? std::optional(-10 * std::log10(unit.noise)) : std::nullopt;
    std::vector<ir::Node*> nodes = unit.nodes();
    std::ranges::sort(nodes, {}, &ir::Node::position);
    for (const ir::Node* node : nodes)
      by_position[node->position] = {
          node->name, node->op_type, format.bits, format.block, node == nodes[0] ? unit.size() : 0, sqnr};
  }
  BlockSummary summary{.is_compensated =
                           std::ranges::any_of(units, [](const Unit& unit) { return unit.work > 0; })};
  for (auto& [position, layer] : by_position) summary.layers.push_back(std::move(layer));
  return summary;
}

}  // namespace

BlockPlanner::BlockPlanner(const QuantizeOptions& options, const ir::Model& prepared,
                           const plan::Options& rules, std::size_t files, bool favours_decoding, Weigh weigh)
    : options_(options), model_(prepared), files_(files), weigh_(std::move(weigh)) {
  rest_ = plan::make_recipe({prepared, {}, {}},
                            {.target = rules.target, .mode = Mode::weights, .excluded = rules.excluded});
  for (recipe::Entry& entry : rest_.layers) {
    if (entry.rung == recipe::Rung::weights) entry.reason = "blocks do not suit it";
  }
  rest_.size_was_chosen = chooses_size(options);
  passes::fix_random_numbers(model_);
  model_.tidy();
  units_ = blocks::find_units(model_, rest_);
  if (!options.max_size) {
    blocks::choose_for_bits(units_, options.bits.value_or(8), options.block, favours_decoding);
    const targets::Abilities& abilities = targets::get(rules.target).abilities();
    blocks::adapt_formats(units_, abilities);
    if (units_.empty() && (options.bits || options.block)) {
      fail("{} has no weight that can be cut into blocks: that takes {} {} inputs", name_of(prepared),
           abilities.has_plain_blocks ? "a MatMul or Gemm with a multiple of"
                                      : "a table, or a MatMul, Gemm or Conv with at least",
           abilities.block_lengths.front());
    }
  } else {
    blocks::choose_smallest(units_, options.block);
    const std::int64_t smallest = bytes_of_files();
    overhead_ = smallest - bytes_of(units_, std::bind_front(&BlockPlanner::copies_of, this));
    if (std::cmp_greater(smallest, *options.max_size)) {
      fail<ValueError>("{} is {} bytes, but the smallest that {} can be made is {}", option("max_size"),
                       *options.max_size, name_of(prepared), size_text(smallest));
    }
  }
  const std::int64_t bytes = options.max_size
                                 ? std::min<std::uintmax_t>(*options.max_size, bytes_of(prepared) / 4)
                                 : bytes_of(units_, [](const Unit&) { return 1; });
  if (!options.save_recipe.empty() && 2 * bytes > recipe::most_bytes)
    fail<ValueError>("{} would hold {} of rounded weights, and a recipe has room for {}",
                     option("save_recipe"), size_text(bytes), size_text(recipe::most_bytes / 2));
}

// Each file of a folder is one If of the main graph.
int BlockPlanner::copies_of(const Unit& unit) const {
  std::set<const ir::Node*> parts;
  for (const ir::Node* node : unit.nodes()) {
    while (node->graph->owner != nullptr) node = node->graph->owner;
    parts.insert(node);
  }
  return files_ > 1 ? static_cast<int>(parts.size()) : 1;
}

std::int64_t BlockPlanner::bytes_of_files() const {
  std::vector<Unit> blank = units_;
  for (Unit& unit : blank) {
    const std::size_t size = formats::BlockWeight(unit.blocks.format, unit.layout).bytes();
    // An exponent adds nodes to the graph.
    const auto exponent = static_cast<char>(unit.constant().blob->read(formats::exponent_for));
    unit.blocks.rounded_for = unit.blocks.format;
    unit.blocks.bytes = std::make_shared<const ir::Blob>(size, [=] { return std::string(size, exponent); });
  }
  return weigh_(with_blocks(rest_, blank, ""));
}

bool BlockPlanner::has_room_for_int8() const {
  std::int64_t bytes = overhead_;
  for (const Unit& unit : units_) bytes += copies_of(unit) * unit.size();
  return std::cmp_less_equal(bytes, options_.max_size.value_or(0));
}

// The graph's own size depends a little on the formats.
void BlockPlanner::spend_bytes(std::span<const double> harms) {
  const auto limit = static_cast<std::int64_t>(
      std::min<std::uintmax_t>(options_.max_size.value_or(0), std::uintmax_t{1} << 60));
  const auto copies = std::bind_front(&BlockPlanner::copies_of, this);
  if (std::ranges::any_of(units_, [](const Unit& unit) { return !unit.outliers.empty(); })) {
    blocks::choose_smallest(units_, options_.block);
    if (bytes_of_files() > limit) std::ranges::for_each(units_, [](Unit& unit) { unit.outliers.clear(); });
  }
  for (std::int64_t room = limit - overhead_, excess = 1; excess > 0;
       room = std::min(room, bytes_of(units_, copies)) - excess) {
    choose_for_bytes(units_, harms, room, copies, options_.block);
    excess = bytes_of_files() - limit;
  }
}

void BlockPlanner::round(blocks::Samples* samples, const evaluation::Original& original) {
  // Only ONNX Runtime's kernel rounds the inputs, and so minds outliers among them.
  const bool minds_outliers = targets::get(rest_.target).abilities().has_onnx_runtime_kernels();
  blocks::RoundingTask task{model_, samples, false, options_.threads, options_.progress, minds_outliers};
  for (Unit& unit : units_) {
    if (minds_outliers && samples == nullptr && !unit.layers.empty())
      unit.outliers = blocks::guess_outliers(unit.layers[0]);
  }
  if (options_.max_size) {
    std::vector<double> harms;
    if (samples != nullptr) {
      blocks::choose_usual(units_, options_.block);
      harms = measure_harms(task, units_, round_units(task, units_), original);
    }
    spend_bytes(harms);
    task.finds_outliers = false;  // They take bytes.
  }
  // In 8 bits there is too little drift to be worth a second stream.
  task.corrects_drift =
      std::ranges::any_of(units_, [](const Unit& unit) { return unit.blocks.format.bits < 8; });
  round_units(task, units_);
}

std::pair<recipe::Recipe, BlockSummary> BlockPlanner::plan(const std::optional<calibration::Pass>& pass,
                                                           bool holds_out,
                                                           const evaluation::Original& original,
                                                           std::vector<std::string>& warnings) && {
  std::optional<blocks::Samples> samples;
  if (pass) {
    const bool is_limited = !options_.data.samples && pass->dataset.summary().kind != "text";
    samples.emplace(model_, is_limited ? pass->thinned(most_samples) : *pass, holds_out, options_.progress);
  }
  round(samples ? &*samples : nullptr, original);

  const auto is_unreached = [](const Unit& unit) { return !unit.layers.empty() && unit.work == 0; };
  if (!pass) {
    const bool has_four_bits =
        std::ranges::any_of(units_, [](const Unit& unit) { return unit.blocks.format.bits < 8; });
    warnings.push_back(fmt::format("with no {}, nothing was checked{}", option("data"),
                                   has_four_bits
                                       ? " and each weight was rounded by itself; a few pages of text, or a "
                                         "few dozen samples, cut the error of 4 bits to about a third"
                                       : "; with it, the rounding is closer too"));
  } else if (const auto count = std::ranges::count_if(units_, is_unreached); count > 0) {
    warnings.push_back(fmt::format(
        "the samples could not be followed to {} layer(s), first {}, so those were rounded without them",
        count, quote(std::ranges::find_if(units_, is_unreached)->nodes()[0]->name)));
  }
  const std::string reason = options_.max_size ? "that is what its harm is worth within the size"
                             : options_.bits   ? fmt::format("{} bits were asked for", *options_.bits)
                                               : "blocks suit a decoder";
  BlockSummary summary = summarise(units_);
  const std::vector<Unit> units = std::move(units_);
  recipe::Recipe recipe = with_blocks(std::move(rest_), units, reason);
  model_ = {};  // It holds the float weights.
  return {std::move(recipe), std::move(summary)};
}

BlockSummary summarise_blocks(const ir::Model& prepared, const recipe::Recipe& recipe) {
  // Layers share a weight only if they have one format, which an edit may have changed.
  std::map<std::pair<int, int>, std::vector<recipe::Entry>> by_format;
  for (const recipe::Entry& entry : recipe.layers) {
    if (entry.rung != recipe::Rung::blocks) continue;
    by_format[{entry.blocks.format.bits, entry.blocks.format.block}].emplace_back(entry.name, entry.op_type,
                                                                                  recipe::Rung::weights);
  }
  std::vector<Unit> units;
  for (auto& [format, layers] : by_format) {
    for (Unit& unit : blocks::find_units(prepared, {.target = recipe.target, .layers = std::move(layers)}))
      units.emplace_back(std::move(unit)).blocks.format = {format.first, format.second};
  }
  return summarise(units);
}

}  // namespace bitgauge::pipeline
