// The arithmetic of turning one layer's weights and bias into integers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/filters.h"
#include "graph/parameters.h"
#include "observe/channels.h"

namespace bitgauge::graph {

struct QuantizedWeight {
  WeightParameters parameters;
  Array<std::int8_t> integers;
  /// Whether any filter's range was made narrower than its largest weight.
  bool narrowed = false;
  /// What rounding adds to the mean of each output channel. Empty unless it is worth correcting.
  std::vector<float> mean_errors;
};

struct WeightOptions {
  /// The largest magnitude of an integer.
  int limit;
  /// The least scale of each filter.
  std::span<const float> smallest;
  /// Without these, there is nothing to judge an error by, and the next two have no effect.
  const observe::Channels* inputs = nullptr;
  /// Whether a bias can take up the mean error.
  bool centred = false;
  /// Whether a filter's largest weights may be clipped, where that lessens the error of its output.
  bool narrow = false;
};

/// For each channel, the smallest weight scale at which its bias fits int32 with room left for the products.
std::vector<float> smallest_scales(std::span<const float> bias, float input_scale);

/// Symmetric, with a scale for each filter.
QuantizedWeight quantize_weight(const Constant& weight, const FilterLayout& layout,
                                const WeightOptions& options);

/// With the parameters that a model came with, widened only where they are below `smallest`.
QuantizedWeight requantize_weight(const Constant& weight, int axis, WeightParameters learned,
                                  std::span<const float> smallest);

struct QuantizedBias {
  std::vector<float> scales;
  std::vector<std::int32_t> values;
};

/// Integer kernels add the bias to the sum of products, so its scale must be the input's times the weight's.
QuantizedBias quantize_bias(std::span<const float> bias, float input_scale,
                            std::span<const float> weight_scales);

}  // namespace bitgauge::graph
