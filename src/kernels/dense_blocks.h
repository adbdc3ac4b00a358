// Lets a kernel that reads dense memory, in any order, take a tensor of any strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/strided_loop.h"

namespace bitgauge::kernels {

/// Calls `body(const T* values, std::int64_t count)` until it has seen positions [begin, end) of `loop`,
/// whose first operand starts at `data`. Long dense runs are passed where they lie. The rest is gathered on
/// the stack.
template <class T, class Body>
void for_each_dense_block(const StridedLoop& loop, const T* data, std::int64_t begin, std::int64_t end,
                          const Body& body) {
  constexpr std::int64_t shortest_run = 64;
  const std::int64_t stride = loop.run_stride(0);
  if (stride == 1 && loop.run_length() >= std::min(shortest_run, loop.size())) {
    loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) { body(data + offsets[0], count); });
    return;
  }
  constexpr std::int64_t capacity = 1024;
  std::array<T, capacity> block;
  std::int64_t filled = 0;
  loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
    for (std::int64_t index = 0; index < count; ++index) {
      block[filled++] = data[offsets[0] + index * stride];
      if (filled < capacity) continue;
      body(block.data(), filled);
      filled = 0;
    }
  });
  if (filled > 0) body(block.data(), filled);
}

}  // namespace bitgauge::kernels
