#include "calibrate/collect.h"

#include "core/fail.h"
#include "data/driver.h"
#include "observe/range_search.h"
#include "passes/random_numbers.h"
#include "runtime/observing_session.h"

namespace bitgauge::calibration {
namespace {

std::set<const ir::Graph*> unreached_graphs(const ir::Model& model, const Sketches& sketches) {
  std::set<const ir::Graph*> silent;
  std::set<const ir::Graph*> reached;
  for (const auto& [name, sketch] : sketches) {
    const ir::Value* tensor = model.find(name);
    if (tensor == nullptr || tensor->graph == nullptr || tensor->graph->owner == nullptr) continue;
    (sketch.finite() + sketch.counts().non_finite == 0 ? silent : reached).insert(tensor->graph);
  }
  std::erase_if(silent,
                [&](const ir::Graph* graph) { return reached.contains(graph) || graph->nodes.empty(); });
  return silent;
}

Observations by_name(std::span<const runtime::Watch> watches, std::vector<runtime::Observed> observed) {
  Observations observations;
  for (std::size_t index = 0; index < watches.size(); ++index) {
    const runtime::Watch& watch = watches[index];
    if (watch.range) observations.sketches[watch.tensor] = std::move(observed[index].sketch);
    if (watch.axis != ir::ChannelAxis::none)
      observations.channels[watch.tensor] = std::move(observed[index].channels);
  }
  return observations;
}

}  // namespace

void observe_tensors(const ir::Model& model, std::span<const runtime::Watch> watches, const Pass& pass,
                     HoldOut hold_out, int threads, const Progress& progress, Statistics& statistics) {
  announce(progress, "placing observers");
  ir::Model repeatable = model;
  passes::fix_random_numbers(repeatable);
  runtime::ObservingSession session(repeatable, watches, {threads});
  std::vector<runtime::Observed> apart(watches.size());
  const auto run = [&](const data::Batch& batch) {
    drive(pass.dataset.driver(), batch.inputs,
          [&](std::span<const Tensor> inputs) { return session.run(inputs).outputs; });
  };
  statistics.shard_samples = pass.run("calibrating", progress, [&](const data::Batch& batch) {
    if (hold_out == HoldOut::none || !is_held_out(batch)) {
      run(batch);
    } else if (hold_out == HoldOut::apart) {
      session.exchange(apart);
      run(batch);
      session.exchange(apart);
    }
  });
  if (hold_out == HoldOut::apart) statistics.held_out = by_name(watches, std::move(apart));
  std::vector<runtime::Observed> observed(watches.size());
  session.exchange(observed);
  statistics.observations = by_name(watches, std::move(observed));
}

Statistics gather_statistics(const ir::Model& model, Fingerprint model_print,
                             std::span<const runtime::Watch> watches, const data::Dataset& dataset,
                             const CalibrateOptions& options, HoldOut hold_out) {
  Statistics statistics{.model = model_print,
                        .dataset = fingerprint_data(dataset.files()),
                        .data = describe(dataset, options.data),
                        .batch = options.data.batch.value_or(0),
                        .shard = options.shard};
  observe_tensors(model, watches, {dataset, statistics.data.samples, options.shard},
                  must_hold_out(statistics.data) ? hold_out : HoldOut::none, options.threads,
                  options.progress, statistics);
  return statistics;
}

Calibration choose_ranges(const ir::Model& model, std::span<const runtime::Watch> watches,
                          const Observations& observations, const RangeOptions& method,
                          const Progress& progress) {
  Calibration calibration;
  const std::set<const ir::Graph*> unreached = unreached_graphs(model, observations.sketches);
  for (const ir::Graph* graph : unreached) calibration.unreached.insert(graph->nodes.front()->name);
  for (std::int64_t done = 0; const runtime::Watch& watch : watches) {
    announce(progress, "choosing ranges", done++, std::ssize(watches));
    const std::string& tensor = watch.tensor;
    const auto totals = observations.channels.find(tensor);
    if (totals != observations.channels.end() && watch.axis != ir::ChannelAxis::none) {
      if (auto channels = totals->second.channels())
        calibration.measured[tensor] = {watch.axis, std::move(*channels)};
    }
    const auto found = observations.sketches.find(tensor);
    if (found == observations.sketches.end() || unreached.contains(model.find(tensor)->graph)) continue;
    const observe::Sketch& sketch = found->second;
    if (sketch.finite() == 0) {
      calibration.unusable[tensor] = "held no finite value";
    } else if (sketch.finite() == sketch.counts().zeros) {
      calibration.unusable[tensor] = "held only zeros";
    } else if (watch.floor && !method.symmetric) {
      Range& range = calibration.ranges[tensor] =
          observe::search_range(sketch.raised_to(*watch.floor), method);
      range.min = std::max<double>(range.min, *watch.floor);  // A search may overshoot by part of a step.
    } else {
      calibration.ranges[tensor] = observe::search_range(sketch, method);
    }
  }
  return calibration;
}

Range refine_range(Range range, const observe::Sketch& sketch, const RangeOptions& method) {
  if (sketch.finite() == sketch.counts().zeros) return range;
  const Range seen = observe::enclose(sketch.counts().min, sketch.counts().max, method.symmetric);
  const Range chosen = observe::search_range(sketch, method);
  if (seen.min < 0) range.min *= std::min(chosen.min / seen.min, 1.0);
  if (seen.max > 0) range.max *= std::min(chosen.max / seen.max, 1.0);
  return range;
}

void note_bad_values(const Sketches& sketches, const Calibration& calibration, QuantizeSummary& summary) {
  std::int64_t total = 0;
  for (const auto& [tensor, sketch] : sketches) {
    if (sketch.counts().non_finite > 0) total += summary.non_finite[tensor] = sketch.counts().non_finite;
  }
  if (total > 0) {
    summary.warnings.push_back(
        fmt::format("calibration skipped {} NaN or infinite value(s) in {} tensor(s), such as {}", total,
                    summary.non_finite.size(), quote(summary.non_finite.begin()->first)));
  }
  if (calibration.unusable.empty()) return;
  const auto& [tensor, cause] = *calibration.unusable.begin();
  std::string warning = fmt::format("tensor {} {} and stays float", quote(tensor), cause);
  if (calibration.unusable.size() > 1)
    warning += fmt::format(", and {} more had no range either", calibration.unusable.size() - 1);
  summary.warnings.push_back(warning);
}

}  // namespace bitgauge::calibration
