#include "graph/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace bitgauge::graph {
namespace {

/// Half of int32's range.
constexpr double bias_limit = 0x1p30;

/// Rounds half to even, for magnitudes below 2^22, without a call into the maths library.
float round_small(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

QuantizedWeight round_weight(const Constant& weight, int axis, WeightParameters parameters, int lowest,
                             int highest) {
  QuantizedWeight result{std::move(parameters), std::vector<std::int8_t>(weight.values.size())};
  const auto& [scales, zero_points, unused] = result.parameters;
  for_each_channel_run(weight.shape, axis, [&](auto channel, auto begin, auto end) {
    const float scale = scales[scales.size() == 1 ? 0 : channel];
    const float zero = zero_points[scales.size() == 1 ? 0 : channel];
    for (auto i = begin; i < end; ++i) {
      result.values[i] = static_cast<std::int8_t>(
          round_small(std::clamp(weight.values[i] / scale, lowest - zero, highest - zero)) + zero);
    }
  });
  return result;
}

}  // namespace

std::vector<float> smallest_scales(std::span<const float> bias, float input_scale) {
  std::vector<float> scales;
  for (const float value : bias) {
    // The second bound keeps the product of the two scales a normal float, for a filter of zeros too.
    const double scale = std::max(std::abs(value) / bias_limit, 1e-35) / input_scale;
    scales.push_back(static_cast<float>(std::clamp(scale, 1e-35, 1e35)));
  }
  return scales;
}

QuantizedWeight quantize_weight(const Constant& weight, int axis, int limit,
                                std::span<const float> smallest) {
  WeightParameters parameters{
      {smallest.begin(), smallest.end()}, std::vector<std::int8_t>(smallest.size()), axis};
  for_each_channel_run(weight.shape, axis, [&](auto channel, auto begin, auto end) {
    float largest = 0;
    for (auto i = begin; i < end; ++i) largest = std::max(largest, std::abs(weight.values[i]));
    parameters.scales[channel] = std::max(parameters.scales[channel], largest / limit);
  });
  return round_weight(weight, axis, std::move(parameters), -limit, limit);
}

QuantizedWeight requantize_weight(const Constant& weight, int axis, WeightParameters learned,
                                  std::span<const float> smallest) {
  learned.axis = axis;
  if (learned.scales.size() == 1 && learned.scales[0] < std::ranges::max(smallest)) {
    learned.scales.resize(smallest.size(), learned.scales[0]);
    learned.zero_points.resize(smallest.size(), learned.zero_points[0]);
  }
  for (std::size_t c = 0; c < learned.scales.size(); ++c)
    learned.scales[c] = std::max(learned.scales[c], smallest[c]);
  return round_weight(weight, axis, std::move(learned), -128, 127);
}

QuantizedBias quantize_bias(std::span<const float> bias, float input_scale,
                            std::span<const float> weight_scales) {
  QuantizedBias result;
  for (const float scale : weight_scales) result.scales.push_back(input_scale * scale);
  for (std::size_t c = 0; c < bias.size(); ++c) {
    const double value = std::nearbyint(double{bias[c]} / result.scales[weight_scales.size() == 1 ? 0 : c]);
    result.values.push_back(
        static_cast<std::int32_t>(std::clamp(value, -1.5 * bias_limit, 1.5 * bias_limit)));
  }
  return result;
}

}  // namespace bitgauge::graph
