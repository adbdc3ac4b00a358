// Between a contiguous buffer of the arithmetic type and a strided tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/half.h"

namespace bitgauge::elementwise {

// NumPy arrays may be misaligned, so elements of tensors move by memcpy.

template <class Real, class Stored>
void gather(void* buffer, std::byte* tensor, std::int64_t stride, std::int64_t count) {
  for (std::int64_t k = 0; k < count; ++k) {
    Stored element;
    std::memcpy(&element, tensor + k * stride * std::int64_t{sizeof(Stored)}, sizeof(Stored));
    static_cast<Real*>(buffer)[k] = static_cast<Real>(static_cast<Accumulate<Stored>>(element));
  }
}

template <class Real, class Stored>
void scatter(void* buffer, std::byte* tensor, std::int64_t stride, std::int64_t count) {
  for (std::int64_t k = 0; k < count; ++k) {
    const Stored element(static_cast<Accumulate<Stored>>(static_cast<const Real*>(buffer)[k]));
    std::memcpy(tensor + k * stride * std::int64_t{sizeof(Stored)}, &element, sizeof(Stored));
  }
}

/// `tensor` holds float64 totals. The inner loops have a fixed length so that the compiler vectorises them.
template <class Real>
void accumulate(void* buffer, std::byte* tensor, std::int64_t stride, std::int64_t count) {
  constexpr int width = 8;
  const auto* __restrict values = static_cast<const Real*>(buffer);
  auto* __restrict totals = reinterpret_cast<double*>(tensor);
  std::int64_t k = 0;
  if (stride == 0) {
    std::array<double, width> sums{};
    for (; k + width <= count; k += width) {
#pragma GCC unroll 8
      for (int lane = 0; lane < width; ++lane) sums[lane] += values[k + lane];
    }
    for (const double sum : sums) *totals += sum;
  } else if (stride == 1) {
    for (; k + width <= count; k += width) {
      std::array<double, width> sums;
#pragma GCC unroll 8
      for (int lane = 0; lane < width; ++lane) sums[lane] = totals[k + lane] + values[k + lane];
      std::memcpy(totals + k, sums.data(), sizeof(sums));
    }
  }
  for (; k < count; ++k) totals[k * stride] += values[k];
}

}  // namespace bitgauge::elementwise
