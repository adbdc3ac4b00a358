#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "bitgauge/quantize.h"
#include "calibrate/collect.h"
#include "pipeline/options.h"
#include "search/search.h"

namespace bitgauge::pipeline {

/// The part of `quantize` that turns samples, or the statistics of shards, into what planning needs.
class Calibrator {
 public:
  /// `dataset` may be null. All arguments must outlive this object, and `proposal` has its options.
  Calibrator(const QuantizeOptions& options, const ir::Model& prepared, Fingerprint model_print,
             search::Proposal& proposal, const data::Dataset* dataset);

  bool calibrates() const { return pipeline::calibrates(options_, dataset_ != nullptr); }
  calibration::Statistics gather(Shard shard) const;
  void add(calibration::Statistics part);
  /// Gives the proposal its ranges and rescaling, with a second pass over the samples if they can be had.
  /// Fills in the summary's data, time and warnings.
  void finish(QuantizeSummary& summary);

  /// The part of `finish` that settles which samples guide the model, and which check it.
  void find_same_pass();

  /// These three are for after that, if it is called at all. The pass that gave the statistics, if it
  /// can be made again; whether it left some batches for the check; and the samples of the dataset for that
  /// check.
  const std::optional<calibration::Pass>& same_pass() const { return same_pass_; }
  bool has_held_out() const { return has_held_out_; }
  evaluation::Selection samples_to_check() const;
  /// Those of rescaled tensors are in their new units, or missing.
  const calibration::Sketches& sketches() { return merger_.observations().sketches; }

 private:
  bool calibrate_rescaled();

  const QuantizeOptions& options_;
  const ir::Model& prepared_;
  search::Proposal& proposal_;
  const data::Dataset* dataset_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<runtime::Watch> watches_;
  calibration::StatisticsMerger merger_;
  std::optional<calibration::Pass> same_pass_;
  bool has_held_out_ = false;
  bool has_seen_data_ = false;
};

}  // namespace bitgauge::pipeline
