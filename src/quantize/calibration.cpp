#include "quantize/calibration.h"

#include "engine/observing_session.h"
#include "observe/range_search.h"

namespace bitgauge::pipeline {

Statistics gather_statistics(graph::Model& model, Fingerprint model_print, const data::Dataset& dataset,
                             const CalibrateOptions& options, const graph::PlanOptions& also) {
  std::set<std::string> wanted;
  for (const graph::PlanOptions& plan : {also, {.target = Target::portable}, {.target = Target::tensorrt}}) {
    for (std::string& tensor : graph::tensors_to_observe(model, plan)) wanted.insert(std::move(tensor));
  }
  const std::vector tensors(wanted.begin(), wanted.end());
  Statistics statistics{.model = model_print,
                        .dataset = fingerprint_data(dataset.files()),
                        .data = describe(dataset, options.data),
                        .batch = options.data.batch.value_or(0),
                        .shard = options.shard};

  announce(options.progress, "placing observers");
  engine::ObservingSession session(model, tensors, {options.threads});
  statistics.shard_samples = Pass{dataset, statistics.data.samples, options.shard}.run(
      "calibrating", options.progress, [&](const data::Batch& batch) { session.run(batch.inputs); });
  for (std::size_t index = 0; index < tensors.size(); ++index)
    statistics.sketches[tensors[index]] = session.sketches()[index];
  return statistics;
}

RangeOptions range_options(const QuantizeOptions& options) {
  const bool symmetric = options.target == Target::tensorrt;
  return {options.method, symmetric ? 255 : 256, symmetric, options.percentile};
}

graph::Calibration choose_ranges(const Sketches& sketches, const QuantizeOptions& options) {
  graph::Calibration calibration;
  for (std::int64_t done = 0; const auto& [tensor, sketch] : sketches) {
    announce(options.progress, "choosing ranges", done++, std::ssize(sketches));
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
