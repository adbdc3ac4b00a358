// Choosing a factor for each channel of an activation, so that rounding it and the weights that read it costs
// the least.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "formats/filters.h"
#include "observe/channels.h"

namespace bitgauge::plan {

/// What the error of one layer depends on. It is far smaller than the layer's weights.
struct Sensitivity {
  /// `limit` is the largest integer weight. `centred` says that the bias will take up the mean error.
  Sensitivity(const Floats& weight, const formats::FilterLayout& layout, int limit, bool centred);
  /// For a reader without weights, to which each channel matters as much as any other.
  explicit Sensitivity(const observe::Channels& channels);

  /// The greatest magnitude of a filter's weights for each channel from `first` on.
  struct Filter {
    std::int64_t first;
    std::vector<float> peaks;
  };

  /// For each input channel: the sum of its squared weights, and their greatest magnitude.
  std::vector<double> gains;
  std::vector<float> peaks;
  /// A sample of the filters.
  std::vector<Filter> filters;
  /// From a sampled filter's squared peak and its input's power to the noise that it stands for.
  double rounding = 0;
  bool centred = true;
};

/// Widens each channel to what unseen samples may bring, within the extremes of the whole tensor. Those are
/// settled after a few samples, but one channel's are not, least of all if it is seldom active. Evening out
/// the channels as they were seen would clip a part of nearly every new sample.
observe::Channels with_headroom(observe::Channels channels);

struct ScaleLimits {
  bool symmetric = false;
  /// The upper bound of a Clip that gives the tensor. No channel is given a lower one, so that an integer
  /// kernel needs no Clip after it.
  float ceiling = std::numeric_limits<float>::infinity();
};

struct ChannelScales {
  /// Activations are divided by them, and weights multiplied.
  std::vector<float> factors;
  /// The expected noise without and with them, as a share of the readers' output power.
  double noise_before = 0;
  double noise_after = 0;
};

ChannelScales search_scales(const observe::Channels& channels, std::span<const Sensitivity> readers,
                            const ScaleLimits& limits);

}  // namespace bitgauge::plan
