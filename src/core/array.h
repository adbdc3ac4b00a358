#pragma once

#include <cstdint>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge {

/// The values of a tensor, in row-major order.
template <class T>
struct Array {
  Dims shape;
  std::vector<T> values;
};
using Floats = Array<float>;

/// Calls `body(channel, begin, end)` for each stretch of flat positions that share an index along `axis`.
template <class Body>
void for_each_channel_run(const Dims& shape, int axis, const Body& body) {
  const std::int64_t size = element_count(shape);
  const std::int64_t run = contiguous_strides(shape)[axis];
  for (std::int64_t begin = 0, channel = 0; begin < size; begin += run) {
    body(channel, begin, begin + run);
    if (++channel == shape[axis]) channel = 0;
  }
}

}  // namespace bitgauge
