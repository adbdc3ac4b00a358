// How a tensor's values map to integers: value = (integer - zero point) * scale.
#pragma once

#include <cstdint>
#include <vector>

#include "core/range.h"
#include "formats/format.h"

namespace bitgauge::formats {

/// Always in terms of uint8. A target with int8 activations writes each integer 128 lower.
struct ActivationParameters {
  /// It leaves room to multiply by a weight's scale without leaving the normal floats.
  static constexpr double least_scale = 1e-25;

  float scale = 1;
  int zero_point = 0;
  /// Narrower than the type only in a model that was trained so.
  int lowest = 0;
  int highest = 255;

  static ActivationParameters covering(const Range& range, const Format& format);
  /// What QuantizeLinear gives.
  int quantize(float value) const;
  bool operator==(const ActivationParameters&) const = default;
};

/// Always in terms of int8. Each list has one entry, or one for each index along `axis`.
struct WeightParameters {
  std::vector<float> scales;
  std::vector<std::int8_t> zero_points;
  int axis = 0;

  bool operator==(const WeightParameters&) const = default;
};

}  // namespace bitgauge::formats
