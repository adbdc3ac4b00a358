#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "bitgauge/quantize.h"
#include "calibrate/collect.h"
#include "plan/plan.h"

namespace bitgauge::pipeline {

/// The part of `quantize` that turns samples, or the statistics of shards, into what planning needs.
class Calibrator {
 public:
  /// `dataset` may be null. All arguments must outlive this object.
  Calibrator(const QuantizeOptions& options, const ir::Model& prepared, Fingerprint model_print,
             const plan::Options& plan_options, const data::Dataset* dataset);

  /// Whether a budget keeps some batches from calibration.
  bool holds_out() const;
  calibration::Statistics gather(Shard shard) const;
  void add(calibration::Statistics part);
  /// Chooses ranges and rescaling, with a second pass over the samples if they can be had. Fills in the
  /// summary's data, time and warnings.
  void finish(QuantizeSummary& summary);

  /// Empty until `finish`.
  plan::Evidence evidence() const { return {prepared_, calibration_, rescalings_}; }
  /// Those of rescaled tensors are in their new units, or missing.
  const calibration::Sketches& sketches() { return merger_.observations().sketches; }

 private:
  Fingerprint data_print();
  std::optional<calibration::Pass> same_pass();
  bool calibrate_rescaled();

  const QuantizeOptions& options_;
  const ir::Model& prepared_;
  const plan::Options& plan_options_;
  const data::Dataset* dataset_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<runtime::Watch> watches_;
  calibration::StatisticsMerger merger_;
  std::optional<Fingerprint> data_print_;
  calibration::Calibration calibration_;
  plan::Rescalings rescalings_;
};

}  // namespace bitgauge::pipeline
