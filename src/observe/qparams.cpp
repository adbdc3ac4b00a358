#include "observe/qparams.h"

#include <vector>

#include "core/fail.h"
#include "kernels/fake_quantize.h"
#include "observe/checks.h"

namespace bitgauge::observe {

void check(const QParamsRule& rule) {
  check(rule.levels);
  if (!(rule.eps >= 0 && std::isfinite(rule.eps))) {
    fail<ValueError>("eps must be finite and not negative, but is {}", rule.eps);
  }
}

formulas::Parameters choose_qparams(formulas::Interval range, const QParamsRule& rule) {
  if (range.observed() && range.min > range.max) {
    fail<ValueError>("min_val {} is greater than max_val {}", range.min, range.max);
  }
  if (rule.scheme == Scheme::fused_affine || rule.scheme == Scheme::fused_symmetric) {
    return formulas::fused(range, rule.levels, rule.scheme == Scheme::fused_symmetric);
  }
  if (!range.observed()) return {};
  if (rule.scheme == Scheme::affine) return formulas::affine(range, rule.levels, rule.eps);
  if (rule.scheme == Scheme::float_zero_point)
    return formulas::with_float_zero_point(range, rule.levels, rule.eps);
  const std::int64_t middle = rule.levels.min + (rule.levels.steps() + 1) / 2;
  return {formulas::symmetric_scale(range, rule.levels, rule.eps),
          static_cast<double>(rule.symmetric_zero_point.value_or(middle))};
}

std::int64_t write_qparams(const TensorView& min, const TensorView& max, const QParamsRule& rule,
                           const MutableTensorView& scale, const MutableTensorView& zero_point) {
  check(rule);
  const std::int64_t channels = min.size();
  const auto lows = elements<float>(min, "min_val");
  const auto highs = elements<float>(max, "max_val", channels);
  const auto scales = elements<float>(scale, "scale", channels);
  if (rule.scheme == Scheme::float_zero_point)
    require_buffer(zero_point, DType::float32, "zero_point", channels);
  std::int64_t unobserved = 0;
  with_zero_points(zero_point, channels, [&]<class T>(std::span<T> zero_points) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const formulas::Interval range{lows[channel], highs[channel]};
      const formulas::Parameters chosen = choose_qparams(range, rule);
      scales[channel] = chosen.scale;
      zero_points[channel] = static_cast<T>(chosen.zero_point);
      unobserved += range.observed() ? 0 : 1;
    }
  });
  return unobserved;
}

void fake_quantize(const TensorView& input, const Quantizer& quantizer, const MutableTensorView& output,
                   const std::optional<MutableTensorView>& inside, const Executor& executor) {
  constexpr std::string_view operation = "fake_quantize";
  const formulas::Levels levels = quantizer.levels;
  check(levels);
  if (input.size() == 0) return;
  const std::int64_t channels = channel_count(input, quantizer.axis, operation);
  const auto scales = elements<float>(quantizer.scale, "scale", channels);
  for (const float scale : scales) {
    if (!(scale > 0 && std::isfinite(scale))) {
      fail<ValueError>("{}: scale must be positive and finite, but is {}", operation, scale);
    }
  }
  std::vector<float> zero_points(channels);
  with_zero_points(quantizer.zero_point, channels, [&](auto given) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto value = static_cast<double>(given[channel]);
      if (!std::isfinite(value))
        fail<ValueError>("{}: zero_point must be finite, but is {}", operation, value);
      if (quantizer.rounding == formulas::Rounding::then_shift && value != levels.clamp(value)) {
        fail<ValueError>("{}: zero_point must be from {} to {}, but is {}", operation, levels.min, levels.max,
                         value);
      }
      zero_points[channel] = static_cast<float>(value);
    }
  });
  const std::optional<int> axis = resolve_axis(input, quantizer.axis, operation);
  kernels::fake_quantize(input, {quantizer.rounding, levels, axis, scales, zero_points}, output, inside,
                         executor);
}

}  // namespace bitgauge::observe
