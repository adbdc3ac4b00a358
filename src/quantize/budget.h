// Meeting a limit on the error with as few float layers as will do.
#pragma once

#include "bitgauge/quantize.h"
#include "graph/plan.h"
#include "quantize/pass.h"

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
  /// Prepared, and not yet quantized.
  graph::Model& model;
  const graph::Calibration& calibration;
  /// The samples to judge on.
  Pass samples;
  std::span<const std::int64_t> labels;
};

/// Adds to `plan.fallbacks` until the budget is met. Throws Error if no INT8 layer could be left.
BudgetSummary meet_budget(const BudgetTask& task, graph::PlanOptions& plan);

}  // namespace bitgauge::pipeline
