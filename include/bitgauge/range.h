#pragma once

#include <cstdint>

namespace bitgauge {

/// How the range to quantize is chosen from what was observed.
enum class RangeMethod : std::uint8_t {
  mse,         ///< The least squared error, of rounding and clipping together.
  minmax,      ///< From the smallest value to the largest.
  percentile,  ///< From percentile 100 - p to percentile p.
  entropy,     ///< The least Kullback-Leibler divergence between the values and their quantized form.
};

}  // namespace bitgauge
