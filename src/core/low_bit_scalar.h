// The formulas of core/low_bit.h on single values, for a GPU's threads and for writing a trained weight.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/half.h"
#include "core/host_device.h"
#include "core/low_bit.h"

namespace bitgauge::low_bit::scalar {

using Real = float;
using Mask = bool;

BITGAUGE_HOST_DEVICE inline Real all(float number) { return number; }
BITGAUGE_HOST_DEVICE inline Real select(Mask mask, Real a, Real b) { return mask ? a : b; }
BITGAUGE_HOST_DEVICE inline Mask both(Mask a, Mask b) { return a && b; }
BITGAUGE_HOST_DEVICE inline Real lesser(Real a, Real b) { return a < b ? a : b; }
BITGAUGE_HOST_DEVICE inline Real greater(Real a, Real b) { return a > b ? a : b; }
BITGAUGE_HOST_DEVICE inline Real magnitude(Real x) { return std::abs(x); }
BITGAUGE_HOST_DEVICE inline Real with_sign(Real x, Real sign) { return std::copysign(x, sign); }
BITGAUGE_HOST_DEVICE inline Real nearest(Real x) { return std::nearbyint(x); }
BITGAUGE_HOST_DEVICE inline Real truncated(Real x) { return std::trunc(x); }
BITGAUGE_HOST_DEVICE inline Real fused(Real a, Real b, Real c) { return std::fma(a, b, c); }
/// The power of two at or below the magnitude.
BITGAUGE_HOST_DEVICE inline Real binade(Real x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0x7F800000U);
}

template <class T>
BITGAUGE_HOST_DEVICE Real rounded_to(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    asm("{.reg .f16 h; cvt.rn.f16.f32 h, %0; cvt.f32.f16 %0, h;}" : "+f"(x));
    return x;
  } else
#endif
    return static_cast<float>(T(x));
}

#include "core/low_bit-inl.h"

}  // namespace bitgauge::low_bit::scalar
