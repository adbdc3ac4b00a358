// Evening out the channels of activations, with the weights around them making up for it.
#pragma once

#include <vector>

#include "graph/watch.h"

namespace bitgauge::graph {

struct Rescaled {
  /// Tensors whose outliers moved into the weights that read them.
  std::int64_t smoothed = 0;
  /// Tensors that are the output of a layer, which now gives them in other units.
  std::int64_t equalized = 0;
  /// Those whose range now comes from their channels' extremes, and would gain from a second pass.
  std::vector<Watch> stale;
};

/// Rewrites a prepared model without changing what it computes, wherever the statistics say that this cuts
/// the noise, and brings `calibration` up to date.
Rescaled rescale_channels(Model& model, const PlanOptions& options, Calibration& calibration);

}  // namespace bitgauge::graph
