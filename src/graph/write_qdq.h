#pragma once

#include <string>
#include <vector>

#include "graph/model.h"
#include "graph/plan.h"

namespace bitgauge::graph {

struct Written {
  /// How many layers got each repair.
  std::int64_t corrected_biases = 0;
  std::int64_t narrowed_weights = 0;
  /// About learned parameters that do not suit the target.
  std::vector<std::string> warnings;
};

/// Rewrites the prepared model that `plan` was made for with standard operators for 8-bit integers. The
/// channels of `calibration` serve to repair weights and biases.
Written write_qdq(Model& model, const Plan& plan, const Calibration& calibration = {});

/// The target that `write_qdq` recorded in a model; none for a model from elsewhere.
std::optional<Target> target_of(const Model& model);

}  // namespace bitgauge::graph
