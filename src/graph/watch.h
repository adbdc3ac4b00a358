// What calibration observes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/plan.h"

namespace bitgauge::graph {

enum class ChannelAxis : std::uint8_t { none, second, last };

struct Watch {
  std::string tensor;
  /// Whether it needs a range, and so a sketch.
  bool range = true;
  /// Unless `none`, the repairs want statistics for each of its channels.
  ChannelAxis axis = ChannelAxis::none;
  /// Whether a product reads or gives it. Only then do its first axes count tokens, some of which may be
  /// padding.
  bool by_token = false;
};

/// What any plan for the prepared model can want, with the options of every target and with `also`. So one
/// pass serves them all.
std::vector<Watch> watch_list(Model& model, const PlanOptions& also = {});

}  // namespace bitgauge::graph
