#include "quantize/calibration.h"

#include "core/fail.h"
#include "engine/observing_session.h"
#include "observe/range_search.h"

namespace bitgauge::pipeline {

std::int64_t observe_tensors(const graph::Model& model, std::span<const graph::Watch> watches,
                             const Pass& pass, int threads, const Progress& progress,
                             Observations& observations) {
  announce(progress, "placing observers");
  engine::ObservingSession session(model, watches, {threads});
  const std::int64_t samples =
      pass.run("calibrating", progress, [&](const data::Batch& batch) { session.run(batch.inputs); });
  for (std::size_t index = 0; index < watches.size(); ++index) {
    const graph::Watch& watch = watches[index];
    const engine::Observed& observed = session.observed()[index];
    if (watch.range) observations.sketches[watch.tensor] = observed.sketch;
    if (watch.axis != graph::ChannelAxis::none) observations.channels[watch.tensor] = observed.channels;
  }
  return samples;
}

Statistics gather_statistics(const graph::Model& model, Fingerprint model_print,
                             std::span<const graph::Watch> watches, const data::Dataset& dataset,
                             const CalibrateOptions& options, bool hold_out) {
  Statistics statistics{.model = model_print,
                        .dataset = fingerprint_data(dataset.files()),
                        .data = describe(dataset, options.data),
                        .batch = options.data.batch.value_or(0),
                        .shard = options.shard};
  statistics.shard_samples =
      observe_tensors(model, watches, {dataset, statistics.data.samples, options.shard, hold_out},
                      options.threads, options.progress, statistics.observations);
  return statistics;
}

RangeOptions range_options(const QuantizeOptions& options) {
  const bool symmetric = options.target == Target::tensorrt;
  return {options.method, symmetric ? 255 : 256, symmetric, options.percentile};
}

graph::Calibration choose_ranges(std::span<const graph::Watch> watches, const Observations& observations,
                                 const QuantizeOptions& options) {
  graph::Calibration calibration;
  const RangeOptions method = range_options(options);
  for (std::int64_t done = 0; const graph::Watch& watch : watches) {
    announce(options.progress, "choosing ranges", done++, std::ssize(watches));
    const std::string& tensor = watch.tensor;
    const auto totals = observations.channels.find(tensor);
    if (totals != observations.channels.end() && watch.axis != graph::ChannelAxis::none) {
      if (auto channels = totals->second.channels())
        calibration.measured[tensor] = {watch.axis, std::move(*channels)};
    }
    const auto found = observations.sketches.find(tensor);
    if (found == observations.sketches.end()) continue;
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

void refine_ranges(const Sketches& sketches, const QuantizeOptions& options,
                   graph::Calibration& calibration) {
  for (const auto& [tensor, sketch] : sketches) {
    if (sketch.finite() == sketch.counts().zeros) continue;
    const RangeOptions method = range_options(options);
    const Range seen = observe::enclose(sketch.counts().min, sketch.counts().max, method.symmetric);
    const Range chosen = observe::search_range(sketch, method);
    Range& range = calibration.ranges.at(tensor);
    if (seen.min < 0) range.min *= std::min(chosen.min / seen.min, 1.0);
    if (seen.max > 0) range.max *= std::min(chosen.max / seen.max, 1.0);
  }
}

void note_bad_values(const Sketches& sketches, const graph::Calibration& calibration,
                     QuantizeSummary& summary) {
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

}  // namespace bitgauge::pipeline
