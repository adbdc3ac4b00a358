#include "graph/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

namespace bitgauge::graph {
namespace {

/// Half of int32's range.
constexpr double bias_limit = 0x1p30;

/// A repair must take this share off the noise that the weights cause.
constexpr double least_saving = 0.05;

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
      levels_[i] = std::clamp(round_small(exact), -limit_, limit_);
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

    // Those nearest to a half step go first, while the square of the sum falls by more than their own rises.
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

/// What each weight of a filter is multiplied by, and so what an error in it costs.
class FilterInputs {
 public:
  FilterInputs(std::span<const observe::Channel> channels, std::int64_t taps, bool centred) {
    for (const observe::Channel& channel : channels) {
      means_.insert(means_.end(), taps, channel.mean);
      powers_.insert(powers_.end(), taps, channel.variance + (centred ? 0 : channel.mean * channel.mean));
    }
    total_power_ = std::accumulate(powers_.begin(), powers_.end(), 0.0);
  }

  double rounding_noise(double step) const { return total_power_ * step * step / 12; }

  double mean_error(std::span<const float> filter, std::span<const float> levels, float scale) const {
    double error = 0;
    for (std::size_t i = 0; i < filter.size(); ++i)
      error += double{levels[i] * scale - filter[i]} * means_[i];
    return error;
  }

  /// A narrower range rounds every weight more finely, and clips a few.
  float best_range(std::span<const float> filter, float largest, int limit) const {
    constexpr std::array shares{0.95F, 0.9F, 0.85F, 0.8F, 0.7F, 0.6F, 0.5F};
    // An input that calibration found quiet may wake.
    const double least_power = total_power_ / static_cast<double>(filter.size()) / 10;
    std::array<double, shares.size()> clipping{};
    for (std::size_t i = 0; i < filter.size(); ++i) {
      if (std::abs(filter[i]) <= shares.back() * largest) continue;
      for (std::size_t k = 0; k < shares.size(); ++k) {
        const double excess = std::max(std::abs(filter[i]) - shares[k] * largest, 0.0F);
        clipping[k] += std::max<double>(powers_[i], least_power) * excess * excess;
      }
    }
    float best = largest;
    double least_noise = (1 - least_saving) * rounding_noise(largest / limit);
    for (std::size_t k = 0; k < shares.size(); ++k) {
      const double noise = clipping[k] + rounding_noise(shares[k] * largest / limit);
      if (noise < least_noise) std::tie(best, least_noise) = std::pair(shares[k] * largest, noise);
    }
    return best;
  }

 private:
  std::vector<float> means_;
  std::vector<float> powers_;
  double total_power_ = 0;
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

QuantizedWeight quantize_weight(const Constant& weight, const FilterLayout& layout,
                                const WeightOptions& options) {
  QuantizedWeight result{{{}, std::vector<std::int8_t>(layout.filters), layout.axis},
                         {weight.shape, std::vector<std::int8_t>(weight.values.size())}};
  std::vector<float> filter(layout.size());
  FilterRounder rounder(layout.size(), options.limit);
  std::optional<FilterInputs> inputs;
  double mean_noise = 0;
  double other_noise = 0;
  for (std::int64_t index = 0; index < layout.filters; ++index) {
    if (options.inputs != nullptr && index % (layout.filters / layout.groups) == 0) {
      inputs.emplace(std::span(*options.inputs).subspan(layout.first_input(index), layout.span), layout.taps,
                     options.centred);
    }
    float largest = 0;
    layout.for_each(index, [&](std::int64_t at, std::int64_t flat) {
      filter[at] = weight.values[flat];
      largest = std::max(largest, std::abs(filter[at]));
    });
    const float range =
        inputs && options.narrow ? inputs->best_range(filter, largest, options.limit) : largest;
    result.narrowed |= range < largest;
    const float scale = std::max(range / options.limit, options.smallest[index]);
    const std::span<const float> levels = rounder.round(filter, scale, layout.taps);
    layout.for_each(index, [&](std::int64_t at, std::int64_t flat) {
      result.integers.values[flat] = static_cast<std::int8_t>(levels[at]);
    });
    result.parameters.scales.push_back(scale);

    if (!inputs || !options.centred) continue;
    const double error = inputs->mean_error(filter, levels, scale);
    result.mean_errors.push_back(static_cast<float>(error));
    mean_noise += error * error;
    other_noise += inputs->rounding_noise(scale);
  }
  if (!(mean_noise > least_saving * other_noise && mean_noise < 1e60)) result.mean_errors.clear();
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

  QuantizedWeight result{learned, {weight.shape, std::vector<std::int8_t>(weight.values.size())}};
  for_each_channel_run(weight.shape, axis, [&](auto channel, auto begin, auto end) {
    const float scale = learned.scales[learned.scales.size() == 1 ? 0 : channel];
    const float zero = learned.zero_points[learned.scales.size() == 1 ? 0 : channel];
    for (auto i = begin; i < end; ++i) {
      result.integers.values[i] =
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
