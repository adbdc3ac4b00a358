// Meeting a limit on the error with as few float layers as will do.
#pragma once

#include "bitgauge/quantize.h"
#include "calibrate/pass.h"
#include "plan/plan.h"

namespace bitgauge::pipeline {

/// Signal-to-noise has settled long before. Accuracy has not, so it takes every sample.
inline constexpr std::int64_t most_judged_samples = 256;

inline bool has_limit(const Budget& budget) { return budget.min_sqnr || budget.max_drop; }
/// A metric brings its own samples.
inline bool needs_unseen_samples(const Budget& budget) {
  return budget.min_sqnr || (budget.max_drop && !budget.metric);
}

struct BudgetTask {
  const QuantizeOptions& options;
  plan::Evidence evidence;
  /// The samples to judge on.
  calibration::Pass samples;
  std::span<const std::int64_t> labels;
};

/// Adds to `plan.limits` until the budget is met. Throws Error if no INT8 layer could be left.
BudgetSummary meet_budget(const BudgetTask& task, plan::Options& plan);

}  // namespace bitgauge::pipeline
