#include "observe/qparams.h"

#include <vector>

#include "core/fail.h"
#include "kernels/cuda/fake_quantize.h"
#include "kernels/fake_quantize.h"
#include "observe/checks.h"

namespace bitgauge::observe {

constexpr std::string_view operation = "fake_quantize";

void check(const QParamsRule& rule) {
  check(rule.levels);
  if (!(rule.eps >= 0 && std::isfinite(rule.eps))) {
    fail<ValueError>("eps must be finite and not negative, but is {}", rule.eps);
  }
}

formulas::Parameters choose_qparams(formulas::Interval range, const QParamsRule& rule) {
  if (is_reversed(range)) fail<ValueError>("min_val {} is greater than max_val {}", range.min, range.max);
  return apply_rule(range, rule);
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
  const auto queue = device::Queue::find(input.device, executor, operation);
  if (!queue) return fake_quantize_from_host(input, quantizer, output, inside, executor);
  check(quantizer.levels);
  if (input.size() == 0) return;
  const std::int64_t channels = channel_count(input, quantizer.axis, operation);
  kernels::check_outputs(input, output, inside);
  kernels::DeviceQuantizer checked{quantizer.rounding,
                                   quantizer.levels,
                                   resolve_axis(input, quantizer.axis, operation),
                                   elements<float>(quantizer.scale, "scale", channels, input.device).data(),
                                   nullptr,
                                   DType::float32};
  if (const auto& zero_point = quantizer.zero_point) {
    checked.zero_points = zero_point->data;
    checked.zero_point_type = zero_point_type(zero_point->dtype);
    require_buffer(*zero_point, checked.zero_point_type, "zero_point", channels, input.device);
  }
  checked.enabled = switch_of(quantizer.enabled, "fake_quant_enabled", input.device);
  kernels::fake_quantize(*queue, input, checked, output, inside);
}

void fake_quantize_from_host(const TensorView& input, const Quantizer& quantizer,
                             const MutableTensorView& output, const std::optional<MutableTensorView>& inside,
                             const Executor& executor) {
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
  const auto take = [&](auto given) {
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
  };
  if (quantizer.zero_point) with_zero_points(*quantizer.zero_point, channels, take);
  const std::optional<int> axis = resolve_axis(input, quantizer.axis, operation);
  kernels::fake_quantize(input, {quantizer.rounding, levels, axis, scales, zero_points}, output, inside,
                         executor);
}

}  // namespace bitgauge::observe
