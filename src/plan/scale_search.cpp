#include "plan/scale_search.h"

#include <algorithm>
#include <cmath>

#include "plan/constants.h"

namespace bitgauge::plan {
namespace {

using namespace constants;
using observe::Channel;
using observe::Channels;

float magnitude(const Channel& channel) { return std::max(-channel.min, channel.max); }
double power(const Channel& channel) { return channel.variance + double{channel.mean} * channel.mean; }

/// Rounding errors are taken as even over a step and independent, but no larger than the value itself.
double noise(const Channels& channels, std::span<const float> factors, const Sensitivity& reader,
             bool symmetric) {
  float low = 0;
  float high = 0;
  for (std::size_t c = 0; c < channels.size(); ++c) {
    low = std::min(low, channels[c].min / factors[c]);
    high = std::max(high, channels[c].max / factors[c]);
  }
  const double step = symmetric ? std::max(-low, high) / 127.0 : (high - low) / 255.0;

  double total = 0;
  double signal = 0;
  std::vector<double> powers_before(channels.size() + 1);
  for (std::size_t c = 0; c < channels.size(); ++c) {
    const double square = double{factors[c]} * factors[c];
    // The mean counts a little, so that an input which never changes has a signal too.
    signal += reader.gains[c] * (channels[c].variance + power(channels[c]) / 100);
    total += reader.gains[c] * std::min(step * step * square / 12, power(channels[c]));
    powers_before[c + 1] =
        powers_before[c] + (reader.centred ? channels[c].variance : power(channels[c])) / square;
  }
  for (const auto& [first, peaks] : reader.filters) {
    float peak = 0;
    for (std::size_t i = 0; i < peaks.size(); ++i) peak = std::max(peak, peaks[i] * factors[first + i]);
    total += reader.rounding * peak * peak * (powers_before[first + peaks.size()] - powers_before[first]);
  }
  return signal > 0 ? total / signal : 0;
}

/// The greatest magnitude stays what it was.
std::vector<float> follow(const Smoothing& smoothing, const Channels& channels, std::span<const float> sorted,
                          std::span<const float> weights, float ceiling) {
  const float largest = sorted.back();
  const float floor = std::max(sorted[static_cast<std::size_t>(smoothing.quantile * (sorted.size() - 1))],
                               largest * least_channel_share);
  std::vector<float> factors(channels.size());
  float reached = 0;
  for (std::size_t c = 0; c < channels.size(); ++c) {
    factors[c] = std::pow(std::max(magnitude(channels[c]), floor) / largest, smoothing.strength);
    if (smoothing.by_weights) factors[c] *= std::pow(weights[c], smoothing.strength - 1);
    reached = std::max(reached, magnitude(channels[c]) / factors[c]);
  }
  for (std::size_t c = 0; c < channels.size(); ++c) {
    factors[c] *= reached / largest;
    // Saturating is then the Clip, so a channel that reaches its bound must keep its size.
    if (std::isfinite(ceiling)) factors[c] = channels[c].max >= ceiling ? 1 : std::min(factors[c], 1.0F);
  }
  return factors;
}

/// For each channel the greatest weight of any reader, as a share of the greatest of all.
std::vector<float> relative_peaks(std::span<const Sensitivity> readers) {
  std::vector<float> peaks(readers.front().peaks.size());
  for (const Sensitivity& reader : readers) {
    for (std::size_t c = 0; c < peaks.size(); ++c) peaks[c] = std::max(peaks[c], reader.peaks[c]);
  }
  const float largest = std::ranges::max(peaks);
  for (float& peak : peaks) peak = largest > 0 ? std::max(peak / largest, least_channel_share) : 1;
  return peaks;
}

}  // namespace

Sensitivity::Sensitivity(const Floats& weight, const formats::FilterLayout& layout, int limit, bool centred)
    : gains(layout.inputs()), peaks(layout.inputs()), centred(centred) {
  layout.for_all(std::span(weight.values), [&](float value, std::int64_t, std::int64_t input) {
    gains[input] += double{value} * value;
    peaks[input] = std::max(peaks[input], std::abs(value));
  });
  const std::int64_t count = layout.groups > 1 ? layout.filters : std::min(layout.filters, sampled_filters);
  for (std::int64_t sample = 0; sample < count; ++sample) {
    const std::int64_t index = sample * layout.filters / count;
    Filter& filter = filters.emplace_back(layout.first_input(index), std::vector<float>(layout.span));
    layout.for_each(index, [&](std::int64_t at, std::int64_t flat) {
      float& peak = filter.peaks[at / layout.taps];
      peak = std::max(peak, std::abs(weight.values[flat]));
    });
  }
  rounding = static_cast<double>(layout.filters * layout.taps) / (12.0 * count * limit * limit);
}

Sensitivity::Sensitivity(const Channels& channels) : peaks(channels.size(), 1) {
  double mean = 0;
  for (const Channel& channel : channels) mean += channel.variance / static_cast<double>(channels.size());
  for (const Channel& channel : channels) gains.push_back(mean > 0 ? 1 / (channel.variance + mean / 100) : 0);
}

Channels with_headroom(Channels channels) {
  const float low = std::ranges::min(channels, {}, &Channel::min).min;
  const float high = std::ranges::max(channels, {}, &Channel::max).max;
  for (auto& [min, max, mean, variance, has_stray] : channels) {
    const auto beyond = [deviation = std::sqrt(variance)](float distance) {
      return deviation > 0 ? distance * std::clamp((distance / deviation - tail_start) / tail_width,
                                                   least_headroom, most_headroom)
                           : 0;
    };
    min = std::max(low, min - beyond(mean - min));
    max = std::min(high, max + beyond(max - mean));
  }
  return channels;
}

ChannelScales search_scales(const Channels& channels, std::span<const Sensitivity> readers,
                            const ScaleLimits& limits) {
  const auto total_noise = [&](std::span<const float> factors) {
    double total = 0;
    for (const Sensitivity& reader : readers) total += noise(channels, factors, reader, limits.symmetric);
    return total;
  };
  ChannelScales best{std::vector<float>(channels.size(), 1)};
  std::vector<float> sorted(channels.size());
  std::ranges::transform(channels, sorted.begin(), magnitude);
  std::ranges::sort(sorted);
  if (!std::isnormal(sorted.back() * least_channel_share)) return best;

  // One stray value says nothing about its channel. Whether to clip it is for the range method.
  if (std::ranges::max(channels, {}, magnitude).has_stray) return best;

  best.noise_before = best.noise_after = total_noise(best.factors);
  const std::vector<float> weights = relative_peaks(readers);
  for (const Smoothing& smoothing : smoothings) {
    std::vector<float> factors = follow(smoothing, channels, sorted, weights, limits.ceiling);
    if (const double found = total_noise(factors); found < best.noise_after)
      best = {std::move(factors), best.noise_before, found};
  }
  return best;
}

}  // namespace bitgauge::plan
