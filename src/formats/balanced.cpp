#include "formats/balanced.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace bitgauge::formats {
namespace {

/// Rounds half to even, for magnitudes below 2^22, without a call into the maths library.
float round_small(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

/// Rounds the weights of one output channel.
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

}  // namespace

Array<std::int8_t> round_balanced(const Floats& weight, const FilterLayout& layout,
                                  std::span<const float> scales, const Format& format) {
  Array<std::int8_t> integers{weight.shape, std::vector<std::int8_t>(weight.values.size())};
  FilterRounder rounder(layout.size(), format.limit());
  layout.for_each_filter(weight, [&](std::int64_t index, std::span<const float> filter) {
    const std::span<const float> levels = rounder.round(filter, scales[index], layout.taps);
    layout.for_each(index, [&](std::int64_t at, std::int64_t flat) {
      integers.values[flat] = static_cast<std::int8_t>(levels[at]);
    });
  });
  return integers;
}

}  // namespace bitgauge::formats
