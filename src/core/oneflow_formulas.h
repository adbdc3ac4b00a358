// OneFlow's moving average, scales and zero points, in float32.
#pragma once

#include <cstdint>

#include "core/range_formulas.h"

namespace bitgauge::formulas::oneflow {

enum class Mode : std::uint8_t {
  symmetric,
  affine,
  cambricon,  ///< Symmetric, with a power of two for its scale. Callers hold the exponent.
};

BITGAUGE_HOST_DEVICE inline Levels levels(Mode mode, int bits) {
  const std::int64_t count = std::int64_t{1} << bits;
  return mode == Mode::affine ? Levels{0, count - 1} : Levels{-count / 2, count / 2 - 1};
}

/// What is averaged: the range, or in the symmetric modes the largest magnitude, as both ends.
BITGAUGE_HOST_DEVICE inline Interval tracked(Interval batch, Mode mode) {
  const float magnitude = std::max(std::abs(batch.min), std::abs(batch.max));
  return mode == Mode::affine ? batch : Interval{magnitude, magnitude};
}

BITGAUGE_HOST_DEVICE inline Interval average(Interval running, Interval batch, float momentum) {
  if (!running.observed()) return batch;
  const auto mix = [momentum](float old, float fresh) {
    return saturate(old * momentum + fresh * (1 - momentum));
  };
  return {mix(running.min, batch.min), mix(running.max, batch.max)};
}

/// From a tracked range. The moving observer rounds a zero point's half away from zero, the other to even.
BITGAUGE_HOST_DEVICE inline Parameters parameters(Interval range, Mode mode, int bits, bool half_away) {
  if (!range.observed()) return {mode == Mode::cambricon ? 0.0F : 1.0F, 0};
  const auto highest = static_cast<float>(levels(mode, bits).max);
  float scale = step_between(mode == Mode::affine ? range.min : 0, range.max, highest);
  // A constant has no width. With the scale of its magnitude it still lies on a level.
  if (scale <= 0) scale = std::abs(range.max) / highest;
  const bool zeros = range.min == 0 && range.max == 0;
  scale = zeros ? FLT_EPSILON : at_least(scale, 0);
  if (mode == Mode::symmetric) return {scale, 0};
  if (mode == Mode::affine) {
    return {scale, 0 - (half_away ? std::round(range.min / scale) : std::nearbyint(range.min / scale))};
  }
  const int exponent = zeros ? std::ilogb(scale) : std::ilogb(range.max) - (bits - 2);
  return {static_cast<float>(std::max(exponent, FLT_MIN_EXP - 1)), 0};
}

/// The scale that an exponent stands for. In float64, since libraries differ in the last bit of exp2.
BITGAUGE_HOST_DEVICE inline float power_of_two(float exponent) {
  return static_cast<float>(std::exp2(double{exponent}));
}

}  // namespace bitgauge::formulas::oneflow
