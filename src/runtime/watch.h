// What calibration observes.
#pragma once

#include <optional>
#include <string>

#include "ir/layer.h"

namespace bitgauge::runtime {

struct Watch {
  std::string tensor;
  /// Whether it needs a range, and so a sketch.
  bool range = true;
  /// Unless `none`, the repairs want statistics for each of its channels.
  ir::ChannelAxis axis = ir::ChannelAxis::none;
  /// Whether a product reads or gives it. Only then is its padding left out.
  bool at_product = false;
  /// As `ChannelOrder` has it.
  bool channels_first = false;
  /// The value below which the activation after it is flat, so that its range need reach no lower.
  std::optional<float> floor;
};

}  // namespace bitgauge::runtime
