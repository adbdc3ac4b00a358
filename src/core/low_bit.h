// How training rounds a group of values that share a scale. The arithmetic is that of torchao and PyTorch,
// step by step, so that a model gives the same bits with either.
#pragma once

#include <cstdint>
#include <limits>

#include "bitgauge/tensor.h"

namespace bitgauge::low_bit {

/// How a value `x` finds its level `q` and comes back, for the scale `s` and the zero `z` of its group.
enum class Rounding : std::uint8_t {
  shifted,       ///< `q = round(x * (1 / s)) + z`, and back `(q - z) * s`.
  learned,       ///< The same with `z` rounded and clamped first. Its gradient is LSQ's.
  about_middle,  ///< `z` is the value of the middle level.
  from_least,    ///< `z` is the value of level 0.
  float8,        ///< `q` is the 8-bit float nearest to `x / s`.
};

/// Where the scale and the zero come from. The span of the values is divided by `Scheme::divisor`.
enum class Range : std::uint8_t {
  given,
  magnitude,     ///< From 0 to the largest magnitude. The zero is 0.
  with_zero,     ///< From the least value to the greatest, widened to 0. The zero is the level of 0.
  about_middle,  ///< From the least value to the greatest. The zero is the value in the middle.
  from_least,    ///< The same span in float32. The zero is the least value.
};

struct Scheme {
  Rounding rounding = Rounding::shifted;
  Range range = Range::given;
  /// The types in which the scale and the zero are kept. PyTorch computes in 16 bits where all operands have
  /// the input's type.
  DType scale_type = DType::float32;
  DType zero_type = DType::int32;
  /// Whether the gradients of the scale and the zero go on to the extremes that they were made from.
  bool trains_range = false;
  /// Whether the backward pass has the habit of the framework: for `float8`, torchao rounds the gradient to 8
  /// bits too; for `learned` with one scale, PyTorch adds a half to the zero and truncates it.
  bool has_habit = false;
  /// Whether a value that lands on the lowest or the highest level counts as clamped.
  bool stops_at_bounds = false;
  /// Of an 8-bit float.
  int mantissa_bits = 0;
  float least_normal = 0;

  /// The levels.
  float lowest = 0;
  float highest = 0;
  float divisor = 1;
  /// These bound the span before it is divided, and the scale afterwards.
  float least_span = 0;
  float greatest_span = std::numeric_limits<float>::infinity();
  float least_scale = 0;

  /// Whether the gradient of a value needs no more than to know if it was clamped.
  constexpr bool is_masked() const {
    return !trains_range && (rounding == Rounding::shifted || rounding == Rounding::about_middle);
  }
};

}  // namespace bitgauge::low_bit
