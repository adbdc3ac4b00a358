// Mending a proposal that failed its check.
#pragma once

#include <optional>

#include "calibrate/pass.h"
#include "evaluate/check.h"
#include "plan/plan.h"

namespace bitgauge::search {

/// All that a recipe is made from, but for the model.
struct Proposal {
  plan::Evidence evidence(const ir::Model& prepared) const { return {prepared, calibration, rescalings}; }

  calibration::Calibration calibration;
  plan::Rescalings rescalings;
  plan::Options options;
};

struct Task {
  const ir::Model& prepared;
  /// Its first run was of the proposal, and gave `first`.
  evaluation::Check& check;
  const Comparison& first;
  /// How many samples the data has, which sets what the search may spend.
  std::int64_t samples = 0;
  /// Those that calibration saw, if they can be had. It may have held some of their batches out.
  std::optional<calibration::Pass> seen;
  bool holds_out = false;
  int threads = 0;
  const Progress& progress;
};

struct Result {
  /// Of the mended proposal; or, if none passed, of the most exact one.
  Comparison comparison;
  SearchSummary summary;
};

/// Changes the proposal until it passes: other ranges, compensated rounding, and then layers down the ladder.
Result mend(const Task& task, Proposal& proposal);

}  // namespace bitgauge::search
