#include "graph/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace bitgauge::graph {
namespace {

/// Half of int32's range.
constexpr double bias_limit = 0x1p30;

/// Rounds half to even, for magnitudes below 2^22, without a call into the maths library.
float round_small(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

/// Rounds the weights of one output channel.
///
/// Neighbouring pixels are alike, and inputs that come from a Relu share a positive mean, so rounding errors
/// of one sign add up in the output. Rounding a few weights the other way makes the errors of each kernel,
/// and then of the whole filter, sum to less than half a step. This is the criterion of SQuant (Guo et al.,
/// 2022), and needs no data.
class FilterRounder {
 public:
  FilterRounder(std::int64_t size, int limit) : limit_(limit), levels_(size), errors_(size) {}

  std::span<const float> round(std::span<const float> filter, float scale, std::int64_t kernel) {
    for (std::size_t i = 0; i < filter.size(); ++i) {
      const float exact = filter[i] / scale;
      levels_[i] = round_small(exact);
      errors_[i] = levels_[i] - exact;
    }
    for (std::int64_t begin = 0; kernel > 1 && begin < std::ssize(filter); begin += kernel)
      balance(begin, begin + kernel);
    balance(0, std::ssize(filter));
    return levels_;
  }

 private:
  void balance(std::int64_t begin, std::int64_t end) {
    const float sum = std::accumulate(errors_.begin() + begin, errors_.begin() + end, 0.0F);
    if (std::abs(sum) <= 0.5F) return;
    const float sign = std::copysign(1.0F, sum);
    candidates_.clear();
    for (std::int64_t i = begin; i < end; ++i) {
      if (errors_[i] * sign > 0 && std::abs(levels_[i] - sign) <= limit_)
        candidates_.emplace_back(-errors_[i] * sign, i);
    }
    const auto flips =
        std::min(std::ssize(candidates_), static_cast<std::ptrdiff_t>(round_small(std::abs(sum))));
    std::ranges::partial_sort(candidates_, candidates_.begin() + flips);

    // The weights nearest to a half step go first, while the square of the sum falls by more than their own
    // rises.
    for (std::ptrdiff_t flip = 0; flip < flips; ++flip) {
      const std::int64_t i = candidates_[flip].second;
      if (std::abs(sum) - flip + std::abs(errors_[i]) <= 1) break;
      levels_[i] -= sign;
      errors_[i] -= sign;
    }
  }

  float limit_;
  std::vector<float> levels_;
  std::vector<float> errors_;
  std::vector<std::pair<float, std::int64_t>> candidates_;
};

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
  const std::int64_t channels = weight.shape[axis];
  const std::int64_t size = std::ssize(weight.values) / channels;
  const std::int64_t run = contiguous_strides(weight.shape)[axis];
  const std::int64_t kernel = weight.shape.size() > 2 ? contiguous_strides(weight.shape)[1] : 1;
  QuantizedWeight result{{{}, std::vector<std::int8_t>(channels), axis},
                         std::vector<std::int8_t>(weight.values.size())};
  std::vector<float> filter(size);
  FilterRounder rounder(size, limit);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto flat = [&](std::int64_t at) { return at * channels + channel * run; };
    for (std::int64_t at = 0; at < size; at += run) std::copy_n(&weight.values[flat(at)], run, &filter[at]);
    const auto [least, most] = std::ranges::minmax(filter);
    const float scale = std::max(std::max(-least, most) / limit, smallest[channel]);
    const std::span<const float> levels = rounder.round(filter, scale, kernel);
    for (std::int64_t at = 0; at < size; at += run) std::copy_n(&levels[at], run, &result.values[flat(at)]);
    result.parameters.scales.push_back(scale);
  }
  return result;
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

  QuantizedWeight result{learned, std::vector<std::int8_t>(weight.values.size())};
  for_each_channel_run(weight.shape, axis, [&](auto channel, auto begin, auto end) {
    const float scale = learned.scales[learned.scales.size() == 1 ? 0 : channel];
    const float zero = learned.zero_points[learned.scales.size() == 1 ? 0 : channel];
    for (auto i = begin; i < end; ++i) {
      result.values[i] =
          static_cast<std::int8_t>(round_small(std::clamp(weight.values[i] / scale + zero, -128.0F, 127.0F)));
    }
  });
  return result;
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
