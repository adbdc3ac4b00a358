#include "blocks/rounding.h"

#include <algorithm>
#include <set>

#include "blocks/moments.h"
#include "calibrate/masks.h"
#include "core/thread_executor.h"
#include "ir/files.h"
#include "runtime/inputs.h"

namespace bitgauge::blocks {
namespace {

using ir::Node;

/// For the compensator. It takes an eighth off SmolLM2-135M's divergence, against the usual 0.1.
constexpr double doubt = 4;

/// A weight that serves in several places of one run cannot make up for the drift at each.
bool serves_once(const Unit& unit) {
  std::set<const ir::Graph*> graphs;
  return !unit.is_table() && std::ranges::all_of(unit.layers, [&](const ir::Weight& layer) {
    return graphs.insert(layer.use.node->graph).second;
  });
}

class Rounder {
 public:
  Rounder(const RoundingTask& task, std::span<Unit> units)
      : task_(task), units_(units), executor_(task.threads), masks_(task.model) {
    for (Unit& unit : units) {
      unit.blocks = {unit.blocks.format};
      for (const ir::Weight& layer : unit.layers) layers_[layer.use.node] = {&unit, &layer};
    }
  }

  std::int64_t run() && {
    const std::int64_t samples = task_.samples != nullptr ? follow_samples() : 0;
    for (Unit& unit : units_) {
      if (!unit.blocks.is_rounded()) round(unit, nullptr);
    }
    return samples;
  }

 private:
  struct Layer {
    Unit* unit;
    const ir::Weight* weight;
  };

  std::optional<data::Mask> mask_for(const Node& layer) const {
    return task_.samples->driver() != nullptr ? std::nullopt : masks_.of(layer.input(0)->name);
  }

  std::int64_t follow_samples() {
    Streams::Stops stops;
    for (const auto& [node, layer] : layers_) {
      const std::optional<data::Mask> mask = mask_for(*node);
      stops[node] = {node->input(0), residual_of(*node), mask ? task_.model.find(mask->input) : nullptr};
    }
    const std::vector<InputSpec> ports = inputs_of(task_.model);
    std::vector<Run> runs;
    const std::int64_t samples = task_.samples->for_each_run([&](std::span<const Tensor> inputs) {
      Run& run = runs.emplace_back();
      for (std::size_t index = 0; index < ports.size(); ++index) {
        const Shelf::Item item = shelf_.put(runtime::contiguous_copy(inputs[index].view()));
        run[task_.model.find(ports[index].name)] = {item, item};
      }
    });
    Streams streams(task_.model, std::move(stops), shelf_, executor_);
    streams.walk(runs, std::bind_front(&Rounder::round_readers, this, std::ref(streams)),
                 [&] { announce(); });
    return samples;
  }

  /// The layers that multiply the same rows as `node` and are not rounded yet, such as those of queries, keys
  /// and values.
  std::vector<Layer> readers_beside(const Node& node) const {
    std::vector<Layer> readers{layers_.at(&node)};
    for (const ir::Use& use : node.input(0)->uses) {
      const auto found = layers_.find(use.node);
      if (found == layers_.end() || node.is("Conv") || use.node->is("Conv") || use.input != 0) continue;
      const Layer& other = found->second;
      if (!other.unit->blocks.is_rounded() && std::ranges::count(readers, other.unit, &Layer::unit) == 0)
        readers.push_back(other);
    }
    return readers;
  }

  void round_readers(Streams& streams, const Node& node, std::span<Run* const> runs) {
    const std::vector<Layer> readers = readers_beside(node);
    const bool wants_drift =
        std::ranges::any_of(readers, [](const Layer& each) { return serves_once(*each.unit); });
    Moments moments = gather_moments(*readers[0].weight, readers.size() == 1 ? residual_of(node) : nullptr,
                                     mask_for(node), wants_drift, runs, executor_);
    if (task_.finds_outliers && !node.is("Conv")) {
      const std::vector<std::int64_t> outliers = moments.outlying.outliers();
      for (const Layer& reader : readers) reader.unit->outliers = outliers;
    }
    moments.leave_out(readers[0].unit->outliers);
    const formats::Compensator compensator(std::move(moments.inputs), executor_, doubt);
    for (const Layer& reader : readers) {
      Unit& unit = *reader.unit;
      const formats::Guide guide{compensator, moments.drift && serves_once(unit) ? &*moments.drift : nullptr};
      round(unit, &guide);
      unit.work = static_cast<double>(moments.rows) * static_cast<double>(unit.size());
      for (const ir::Weight& layer : unit.layers) {
        streams.drop_stop(*layer.use.node);
        if (task_.corrects_drift && !unit.is_table())
          streams.replace(layer.value(), [&] {
            return ir::Constant::of(floats_of(unit, layer.constant().shape, layer.layout));
          });
      }
    }
  }

  void round(Unit& unit, const formats::Guide* guide) {
    const formats::BlockFormat format = unit.blocks.format;
    const formats::RoundedBlocks rounded = unit.constant().blob->read(
        [&](std::string_view weight) { return round_blocks(weight, unit.layout, format, guide, executor_); });
    unit.blocks = {format, format, shelf_.keep(rounded.bytes)};
    unit.noise = rounded.noise;
    ++done_;
    announce();
  }

  void announce() const { calibration::announce(task_.progress, "rounding", done_, std::ssize(units_)); }

  const RoundingTask& task_;
  std::span<Unit> units_;
  ThreadExecutor executor_;
  calibration::Masks masks_;
  Shelf shelf_;
  std::unordered_map<const Node*, Layer> layers_;
  std::int64_t done_ = 0;
};

}  // namespace

std::int64_t round_units(const RoundingTask& task, std::span<Unit> units) {
  return Rounder(task, units).run();
}

Floats floats_of(const Unit& unit, const Dims& shape, const formats::FilterLayout& layout) {
  Floats weight{shape, unit.blocks.bytes->read([&](std::string_view bytes) {
                  return dequantize(bytes, layout, unit.blocks.format);
                })};
  if (unit.outliers.empty()) return weight;
  const Floats exact = unit.constant().blob->read(
      [&](std::string_view bytes) { return weights_of_inputs(bytes, unit.layout, unit.outliers); });
  for (std::int64_t at = 0; at < std::ssize(exact.values); ++at)
    weight.values[position_of(layout, at % layout.filters, unit.outliers[at / layout.filters])] =
        exact.values[at];
  return weight;
}

}  // namespace bitgauge::blocks
