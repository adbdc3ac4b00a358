// Counting float32 values by their sign, exponent and top 8 mantissa bits.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge::kernels {

inline constexpr int sketch_bins_per_octave = 256;
/// The sign and exponent make 512 octaves. Number 255 and 511 hold NaN and the infinities, and stay empty.
inline constexpr int sketch_octaves = 512;
inline constexpr int sketch_key_shift = 15;

/// A value's octave times 256, plus its bin there.
constexpr std::uint32_t sketch_key(float value) {
  return std::bit_cast<std::uint32_t>(value) >> sketch_key_shift;
}
/// The value nearest to zero that has this key.
constexpr float sketch_edge(std::uint32_t key) { return std::bit_cast<float>(key << sketch_key_shift); }

struct SketchCounts {
  using Octave = std::array<std::int64_t, sketch_bins_per_octave>;

  /// Only the octaves that hold a value. Zeros are not in them.
  std::map<int, Octave> octaves;
  std::int64_t zeros = 0;
  std::int64_t non_finite = 0;
  /// Over the finite values; a zero of either sign counts as +0.
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();

  bool operator==(const SketchCounts&) const = default;
};

/// Adds every element of a float tensor to `counts`. float64 is first rounded to float32, finite values
/// beyond its range to its largest. On a GPU, it waits for the result.
void count_into_sketch(const TensorView& input, SketchCounts& counts, const Executor& executor);

}  // namespace bitgauge::kernels
