// What the kernels compute for one value. Vector code is tested against these, bit for bit.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/half.h"
#include "core/host_device.h"
#include "core/range_formulas.h"

namespace bitgauge::formulas {

/// How a value `x` finds its level, for scale `s` and zero point `z`. Halves round to even.
enum class Rounding : std::uint8_t {
  then_shift,    ///< `round(x * float32(1 / s)) + z`: PyTorch, with an integer zero point.
  multiply_add,  ///< `round(fma(x, float32(1 / s), z))`: PyTorch, with a float zero point.
  divide,        ///< `round(x / s + z)`: OneFlow.
};

template <class T>
inline constexpr Accumulate<T> largest_finite = std::numeric_limits<T>::max();
template <>
inline constexpr float largest_finite<Float16> = 65504;
template <>
inline constexpr float largest_finite<BFloat16> = 0x1.FEp127F;

/// What all the channels of one fake quantization share.
template <class Real>
struct Grid {
  Rounding rounding;
  Real lowest;
  Real highest;
  /// A level whose value is beyond this magnitude takes it instead, so that no result is infinite.
  Real limit;
  /// PyTorch's per-tensor kernel does this to float64.
  bool through_float32 = false;
};

template <class Real>
struct Quantized {
  Real value;
  /// Whether the level needed no clamping, so that the gradient passes.
  bool inside;
};

/// NaN takes the lowest level. Adding 0 turns -0 into +0, since instruction sets differ in which they round
/// to.
template <class Real>
BITGAUGE_HOST_DEVICE Quantized<Real> fake_quantize(Real x, float scale, float zero_point,
                                                   const Grid<Real>& grid) {
  const Real inverse = 1 / scale;
  const Real level = grid.rounding == Rounding::then_shift ? std::nearbyint(x * inverse) + zero_point
                     : grid.rounding == Rounding::multiply_add
                         ? std::nearbyint(std::fma(x, inverse, Real{zero_point}))
                         : std::nearbyint(x / scale + zero_point) + 0;
  const Real clamped = level > grid.lowest ? std::min(level, grid.highest) : grid.lowest;
  // The distance from a float zero point is not exact in float32, and PyTorch does not round it.
  const double unbounded = grid.rounding == Rounding::multiply_add ? (double{clamped} - zero_point) * scale
                                                                   : (clamped - zero_point) * scale;
  const auto value = static_cast<Real>(std::clamp<double>(unbounded, -grid.limit, grid.limit));
  return {grid.through_float32 ? static_cast<float>(value) : value, level == clamped};
}

/// Equal bins over a range, found as `torch.histc` finds them.
struct Bins {
  /// A power of two, which changes no rounding and keeps the widest range from overflowing.
  float shrink;
  float start;
  float width;
  float count;

  /// `count` is at most 2^24. A range of one point has its values in the middle bin.
  BITGAUGE_HOST_DEVICE Bins(Interval range, std::int32_t bins)
      : shrink(std::isfinite((range.max - range.min) * static_cast<float>(bins)) ? 1 : 0x1p-32F),
        start(range.min * shrink),
        width(range.max * shrink - start),
        count(static_cast<float>(bins)) {
    if (range.min < range.max) return;
    shrink = 0;
    start = -1;
    width = 2;
  }

  /// `value` is finite.
  BITGAUGE_HOST_DEVICE std::int32_t of(float value) const {
    return static_cast<std::int32_t>(std::clamp((value * shrink - start) * count / width, 0.0F, count - 1));
  }
};

}  // namespace bitgauge::formulas
