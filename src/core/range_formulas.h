// How a running range follows the batches, and how it becomes a scale and a zero point.
//
// The arithmetic is PyTorch's: float32, rounded at every step. Only a step that would overflow is done in
// float64.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace bitgauge::formulas {

/// The nearest finite float32.
BITGAUGE_HOST_DEVICE inline float saturate(double value) {
  return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
}

struct Interval {
  float min = INFINITY;
  float max = -INFINITY;

  BITGAUGE_HOST_DEVICE bool observed() const { return std::isfinite(min) && std::isfinite(max); }
};

/// The integers from `min` to `max`.
struct Levels {
  std::int64_t min;
  std::int64_t max;

  BITGAUGE_HOST_DEVICE std::int64_t steps() const { return max - min; }
  BITGAUGE_HOST_DEVICE double clamp(double level) const { return std::clamp<double>(level, min, max); }
};

/// A float64 holds every int32 zero point, and every float32 one.
struct Parameters {
  float scale = 1;
  double zero_point = 0;
};

BITGAUGE_HOST_DEVICE inline Interval join(Interval running, Interval batch) {
  if (!running.observed()) return batch;
  return {std::min(running.min, batch.min), std::max(running.max, batch.max)};
}

BITGAUGE_HOST_DEVICE inline Interval move_towards(Interval running, Interval batch, float share) {
  if (!running.observed()) return batch;
  const auto move = [share](float from, float to) {
    const float moved = from + share * (to - from);
    return std::isfinite(moved) ? moved : saturate(from + share * (double{to} - from));
  };
  const float min = move(running.min, batch.min);
  // Rounding can cross two ends that move to the same value.
  return {min, std::max(min, move(running.max, batch.max))};
}

/// `(high - low) / steps`.
BITGAUGE_HOST_DEVICE inline float step_between(float low, float high, float steps) {
  const float step = (high - low) / steps;
  return std::isfinite(step) ? step : saturate((double{high} - low) / steps);
}

/// Whatever `eps` is, a scale has a finite reciprocal.
BITGAUGE_HOST_DEVICE inline float at_least(float scale, float eps) { return std::max({scale, eps, FLT_MIN}); }

BITGAUGE_HOST_DEVICE inline Parameters affine(Interval range, Levels levels, float eps) {
  const float low = std::min(range.min, 0.0F);
  const float scale = at_least(step_between(low, std::max(range.max, 0.0F), levels.steps()), eps);
  return {scale, levels.clamp(static_cast<double>(levels.min) - std::nearbyint(low / scale))};
}

BITGAUGE_HOST_DEVICE inline float symmetric_scale(Interval range, Levels levels, float eps) {
  const float magnitude = std::max({-range.min, range.max, 0.0F});
  return at_least(step_between(0, magnitude, static_cast<float>(levels.steps()) / 2), eps);
}

/// The range need not hold zero, and the zero point is not rounded.
BITGAUGE_HOST_DEVICE inline Parameters with_float_zero_point(Interval range, Levels levels, float eps) {
  const float step = step_between(range.min, range.max, levels.steps());
  const float scale = step > at_least(0, eps) ? step : 1;
  return {scale, -range.min / scale};
}

/// What PyTorch's fused fake quantizer trains with, which is not what its observer reports.
BITGAUGE_HOST_DEVICE inline Parameters fused(Interval range, Levels levels, bool symmetric,
                                             float smallest_scale) {
  // A product as float32 gives it, unless that overflows.
  const auto times = [](double value, float factor) {
    const double product = value * factor;
    return std::abs(product) <= FLT_MAX ? static_cast<float>(product) : product;
  };
  double low = range.observed() ? std::min(range.min, 0.0F) : 0;
  double high = range.observed() ? std::max(range.max, 0.0F) : 0;
  const auto steps = static_cast<double>(levels.steps());

  const bool centred = symmetric && low < 0 && high > 0;
  if (centred) {
    const auto above = static_cast<float>(std::floor(steps / 2));
    const float step = std::max(-range.min / (above + 1), range.max / std::max(above, 1.0F));
    low = -times(step, above + 1);
    high = times(step, above);
  }

  float scale = saturate((high - low) / steps);
  if (!std::isfinite(1 / scale)) scale = 0.1F;
  if (scale < smallest_scale) {
    const double whole = times(steps, smallest_scale);
    const bool one_sided = low == 0 || high == 0;
    high = one_sided ? (low == 0 ? whole : 0) : times(high, smallest_scale / scale);
    low = one_sided ? (low == 0 ? 0 : -whole) : times(low, smallest_scale / scale);
    scale = smallest_scale;
  }

  if (centred) return {scale, std::nearbyint(static_cast<double>(levels.min + levels.max) / 2)};
  const bool from_low = -low / scale - levels.min < high / scale + levels.max;
  return {scale,
          levels.clamp(std::nearbyint(from_low ? levels.min - low / scale : levels.max - high / scale))};
}

}  // namespace bitgauge::formulas
