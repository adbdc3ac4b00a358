// What calibration observes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/plan.h"

namespace bitgauge::graph {

struct Watch {
  std::string tensor;
  /// Whether it needs a range, and so a sketch.
  bool range = true;
  /// Unless `none`, the repairs want statistics for each of its channels.
  ChannelAxis axis = ChannelAxis::none;
  /// Whether a product reads or gives it. Only then is its padding left out.
  bool at_product = false;
  /// As `ChannelOrder` has it.
  bool channels_first = false;
  /// The value below which the activation after it is flat, so that its range need reach no lower.
  std::optional<float> floor;
};

/// What any plan for the prepared model can want, with the options of every target and with `also`. So one
/// pass serves them all.
std::vector<Watch> watch_list(Model& model, const PlanOptions& also = {});

}  // namespace bitgauge::graph
