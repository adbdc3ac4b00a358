// What calibration observes.
#pragma once

#include <optional>
#include <string>

#include "data/padding.h"
#include "ir/layer.h"

namespace bitgauge::runtime {

struct Watch {
  std::string tensor;
  /// Whether it needs a range, and so a sketch.
  bool range = true;
  /// Unless `none`, the repairs want statistics for each of its channels.
  ir::ChannelAxis axis = ir::ChannelAxis::none;
  /// What marks the padding to leave out. Only a tensor that a product reads or gives has one.
  std::optional<data::Mask> mask;
  /// As `ChannelOrder` has it.
  bool channels_first = false;
  /// The value below which the activation after it is flat, so that its range need reach no lower.
  std::optional<float> floor;
};

}  // namespace bitgauge::runtime
