// Settling each node's rung by the ranges that there are, and by what the nodes around it do.
#pragma once

#include <vector>

#include "calibrate/calibration.h"
#include "plan/rules.h"
#include "targets/layout.h"

namespace bitgauge::plan {

struct Settled {
  /// By the position of the node.
  std::vector<Choice> choices;
  targets::Layout layout;
};

/// As if every tensor had a range. The layout's parameters mean nothing.
Settled draft(const ir::Model& model, const Options& options);
/// `ranges` are those of `calibration`, and those of the tensors that `model` has in other units.
Settled settle(const ir::Model& model, const Options& options, const calibration::Calibration& calibration,
               targets::Ranges ranges);

}  // namespace bitgauge::plan
