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

template <class T>
Grid<Accumulate<T>> grid_of(Rounding rounding, Levels levels, bool per_channel) {
  using Real = Accumulate<T>;
  const bool through_float32 = std::is_same_v<T, double> && !per_channel && rounding != Rounding::divide;
  return {rounding, static_cast<Real>(levels.min), static_cast<Real>(levels.max),
          through_float32 ? FLT_MAX : largest_finite<T>, through_float32};
}

/// What one channel has of its own.
struct Step {
  BITGAUGE_HOST_DEVICE Step(float scale, float zero_point)
      : scale(scale), inverse(1 / scale), zero_point(zero_point) {}

  float scale;
  float inverse;
  float zero_point;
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
BITGAUGE_HOST_DEVICE Quantized<Real> fake_quantize(Real x, const Step& step, const Grid<Real>& grid) {
  const float scale = step.scale;
  const float zero_point = step.zero_point;
  const Real inverse = step.inverse;
  const Real level = grid.rounding == Rounding::then_shift ? std::nearbyint(x * inverse) + zero_point
                     : grid.rounding == Rounding::multiply_add
                         ? std::nearbyint(std::fma(x, inverse, Real{zero_point}))
                         : std::nearbyint(x / scale + zero_point) + 0;
  const Real clamped = level > grid.lowest ? std::min(level, grid.highest) : grid.lowest;
  // The distance from a float zero point is not exact in float32, and PyTorch does not round it.
  const Real unbounded = grid.rounding == Rounding::multiply_add
                             ? static_cast<Real>((double{clamped} - zero_point) * scale)
                             : (clamped - zero_point) * scale;
  const Real value = std::clamp(unbounded, -grid.limit, grid.limit);
  return {grid.through_float32 ? static_cast<float>(value) : value, level == clamped};
}

/// What histograms and sketches count. A finite float64 stays finite.
template <class T>
BITGAUGE_HOST_DEVICE float to_float32(T value) {
  if constexpr (std::is_same_v<T, double>) {
    return std::isfinite(value) ? saturate(value) : static_cast<float>(value);
  } else {
    return static_cast<float>(value);
  }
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
