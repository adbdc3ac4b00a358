#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace bitgauge::evaluation {

/// The summed squares of some values, and of their errors.
struct Power {
  double signal = 0;
  double noise = 0;
  std::int64_t count = 0;

  /// A pair is left out unless both are finite.
  void add(double reference, double quantized) {
    if (!std::isfinite(reference) || !std::isfinite(quantized)) return;
    signal += reference * reference;
    noise += (quantized - reference) * (quantized - reference);
    ++count;
  }

  /// Within ±300, which stand for no noise and for no signal.
  double decibels() const {
    constexpr double limit = 300;
    return noise == 0 ? limit : std::clamp(10 * std::log10(signal / noise), -limit, limit);
  }
};

}  // namespace bitgauge::evaluation
