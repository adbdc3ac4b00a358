#include "quantize/calibrate.h"

#include "engine/observing_session.h"
#include "observe/range_search.h"
#include "quantize/pass.h"

namespace bitgauge::pipeline {

Statistics gather_statistics(const graph::Model& model, std::span<const std::string> tensors,
                             const data::Dataset& dataset, std::int64_t samples,
                             const QuantizeOptions& options) {
  if (tensors.empty()) return {};
  announce(options.progress, "placing observers");
  engine::ObservingSession session(model, tensors, {options.threads});
  for_each_batch(dataset, samples, "calibrating", options.progress,
                 [&](const data::Batch& batch) { session.run(batch.inputs); });

  Statistics statistics;
  for (std::size_t index = 0; index < tensors.size(); ++index)
    statistics[tensors[index]] = session.sketches()[index];
  return statistics;
}

RangeOptions range_options(const QuantizeOptions& options) {
  const bool symmetric = options.target == Target::tensorrt;
  return {options.method, symmetric ? 255 : 256, symmetric, options.percentile};
}

graph::Calibration choose_ranges(const Statistics& statistics, const QuantizeOptions& options) {
  graph::Calibration calibration;
  for (std::int64_t done = 0; const auto& [tensor, sketch] : statistics) {
    announce(options.progress, "choosing ranges", done++, std::ssize(statistics));
    if (sketch.finite() == 0) {
      calibration.unusable[tensor] = "held no finite value";
    } else if (sketch.finite() == sketch.counts().zeros) {
      calibration.unusable[tensor] = "held only zeros";
    } else {
      calibration.ranges[tensor] = observe::search_range(sketch, range_options(options));
    }
  }
  return calibration;
}

}  // namespace bitgauge::pipeline
