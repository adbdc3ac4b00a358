// What calibration has found out about a model's tensors.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "core/range.h"
#include "ir/layer.h"
#include "observe/channels.h"

namespace bitgauge::calibration {

struct Calibration {
  struct Measured {
    ir::ChannelAxis axis = ir::ChannelAxis::none;
    observe::Channels channels;
  };

  /// Null unless `tensor` was measured along `axis` and had `count` channels there. A tensor has one axis
  /// measured, though a Conv and a product that both read it want two.
  const observe::Channels* channels_of(const std::string& tensor, ir::ChannelAxis axis,
                                       std::int64_t count) const {
    const auto found = measured.find(tensor);
    if (found == measured.end() || found->second.axis != axis) return nullptr;
    return std::ssize(found->second.channels) == count ? &found->second.channels : nullptr;
  }

  std::map<std::string, Range> ranges;
  /// Observed tensors that gave no range, each with the words that say why, such as "held no finite value".
  std::map<std::string, std::string> unusable;
  std::map<std::string, Measured> measured;
  /// About how many values each observed tensor has for one sample.
  std::map<std::string, double> sizes;
  /// The nested graphs that hold observed tensors, but that no sample reached. Each is there by the name of
  /// its first node.
  std::set<std::string> unreached;
};

}  // namespace bitgauge::calibration
