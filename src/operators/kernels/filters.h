#pragma once

#include <cstdint>

#include "bitgauge/tensor.h"
#include "operators/kernels/window.h"

namespace bitgauge::operators {

/// A layer as a node describes it.
struct Filters {
  /// The weight of a filter for one of its inputs and taps.
  float at(std::int64_t filter, std::int64_t input, std::int64_t tap) const {
    const std::int64_t index = filter * weights.strides[0] + input * weights.strides[1] + tap;
    return weights.dtype == DType::int8 ? weights.as<std::int8_t>()[index] : weights.as<float>()[index];
  }
  std::int64_t count() const { return weights.shape[0]; }
  std::int64_t inputs() const { return weights.shape[1]; }
  std::int64_t taps() const { return window[0].taps * window[1].taps; }

  /// [filters, inputs, taps...], int8 or float32. The first two axes may have any stride.
  TensorView weights;
  Window window;
  /// uint8, or float32 with no zero point.
  DType input_type = DType::float32;
  std::uint8_t input_zero = 0;
  /// Whether the input has its channels on axis 1, as a model's image does.
  bool is_planar = false;
};

}  // namespace bitgauge::operators
