// What calibration has found out about a model's tensors.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/range.h"
#include "observe/channels.h"

namespace bitgauge::graph {

enum class ChannelAxis : std::uint8_t { none, second, last };

struct Calibration {
  struct Measured {
    ChannelAxis axis = ChannelAxis::none;
    observe::Channels channels;
  };

  /// Null unless `tensor` was measured along `axis` and had `count` channels there. A tensor has one axis
  /// measured, though a Conv and a product that both read it want two.
  const observe::Channels* channels_of(const std::string& tensor, ChannelAxis axis,
                                       std::int64_t count) const {
    const auto found = measured.find(tensor);
    if (found == measured.end() || found->second.axis != axis) return nullptr;
    return std::ssize(found->second.channels) == count ? &found->second.channels : nullptr;
  }

  std::map<std::string, Range> ranges;
  /// Observed tensors that gave no range, each with the words that say why, such as "held no finite value".
  std::map<std::string, std::string> unusable;
  std::map<std::string, Measured> measured;
  /// For a tensor that was equalized before an activation: in each channel, the least value that matters.
  std::map<std::string, std::vector<float>> channel_floors;
};

}  // namespace bitgauge::graph
