// Statistics for each channel of a tensor.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "bitgauge/executor.h"

namespace bitgauge::observe {

/// Values laid out as [outer][groups][positions][block], where the channel is `group * block + lane`. That
/// covers channels first (a block of 1), channels last (one group), and ONNX Runtime's blocked layout.
struct ChannelLayout {
  std::int64_t outer = 1;
  std::int64_t groups = 1;
  std::int64_t positions = 1;
  std::int64_t block = 1;
};

/// One channel, as the repairs see it.
struct Channel {
  float min = 0;
  float max = 0;
  float mean = 0;
  float variance = 0;
  /// Whether one value holds most of its power.
  bool has_stray = false;
};
using Channels = std::vector<Channel>;

/// Sums are kept in fixed point, so they merge exactly and in any order.
struct ChannelTotals {
  /// Two's complement, in units of 2^-48. It wraps, and `extreme_limit` keeps that from mattering.
  using Sum = unsigned __int128;
  struct Entry {
    float min = std::numeric_limits<float>::infinity();
    float max = -std::numeric_limits<float>::infinity();
    Sum sum = 0;
    Sum squares = 0;
  };
  static constexpr float extreme_limit = 0x1p22F;

  void observe(const float* values, const ChannelLayout& layout, const Executor& executor);
  void merge(const ChannelTotals& other);
  /// Nothing if there were no values, if one was not finite or passed `extreme_limit`, or if the number of
  /// channels changed.
  std::optional<Channels> channels() const;

  /// Of the values in one channel; -1 once they cannot be used.
  std::int64_t count = 0;
  std::vector<Entry> entries;
};

}  // namespace bitgauge::observe
