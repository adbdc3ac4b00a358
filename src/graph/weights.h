// The arithmetic of turning one layer's weights and bias into integers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/constant.h"
#include "graph/parameters.h"

namespace bitgauge::graph {

struct QuantizedWeight {
  WeightParameters parameters;
  std::vector<std::int8_t> values;

  bool operator==(const QuantizedWeight&) const = default;
};

/// For each channel, the smallest weight scale at which its bias fits int32 with room left for the products.
std::vector<float> smallest_scales(std::span<const float> bias, float input_scale);

/// Symmetric, within ±`limit`, with a scale for each index along `axis` that is no less than its `smallest`.
QuantizedWeight quantize_weight(const Constant& weight, int axis, int limit, std::span<const float> smallest);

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
