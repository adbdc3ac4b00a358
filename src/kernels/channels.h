#pragma once

#include <optional>

#include "bitgauge/tensor.h"

namespace bitgauge::kernels {

/// The strides of an operand with one element for each index along `axis`, or with a single one if there is
/// no axis. In a StridedLoop, that operand's offset is the channel.
inline Dims channel_strides(const Dims& shape, std::optional<int> axis) {
  Dims strides;
  for (int each = 0; each < shape.size(); ++each) strides.push_back(each == axis ? 1 : 0);
  return strides;
}

}  // namespace bitgauge::kernels
