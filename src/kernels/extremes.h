// The least and the greatest value of a tensor.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/host_device.h"

namespace bitgauge::kernels {

/// The range of the finite values. NaN and infinities are only counted, and a zero is always +0.
struct Extremes {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  std::int64_t non_finite = 0;

  /// Whether there was no finite value.
  BITGAUGE_HOST_DEVICE bool empty() const { return min > max; }
  BITGAUGE_HOST_DEVICE void merge(const Extremes& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    non_finite += other.non_finite;
  }
  bool operator==(const Extremes&) const = default;
};

/// Takes any float type and any strides. On a GPU, it waits for the result.
Extremes find_extremes(const TensorView& tensor, const Executor& executor);

/// The same for each index along `axis`, which is from 0 to the rank less one.
std::vector<Extremes> find_channel_extremes(const TensorView& tensor, int axis, const Executor& executor);

}  // namespace bitgauge::kernels
