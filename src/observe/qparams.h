// From ranges to scales and zero points, and fake quantization with those.
#pragma once

#include <cstdint>
#include <optional>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/range_formulas.h"
#include "core/value_formulas.h"

namespace bitgauge::observe {

/// One for each formula of `core/range_formulas.h`.
enum class Scheme : std::uint8_t { affine, symmetric, float_zero_point, fused_affine, fused_symmetric };

struct QParamsRule {
  formulas::Levels levels;
  Scheme scheme = Scheme::affine;
  /// The smallest scale.
  float eps = 0;
  /// For `Scheme::symmetric`. The default is the middle level, or the upper of two.
  std::optional<std::int64_t> symmetric_zero_point;
  /// What the fused schemes have in place of `eps`. This is the floor of PyTorch's kernel for the CPU.
  float smallest_fused_scale = 6.1e-5F;
};

/// Throws ValueError for levels or an `eps` out of bounds.
void check(const QParamsRule& rule);

constexpr bool is_fused(Scheme scheme) {
  return scheme == Scheme::fused_affine || scheme == Scheme::fused_symmetric;
}

/// No observation gives such a range, but a checkpoint can.
BITGAUGE_HOST_DEVICE inline bool is_reversed(formulas::Interval range) {
  return range.observed() && range.min > range.max;
}

/// A range that was never observed gives scale 1 and zero point 0, or what the fused schemes give for zeros.
BITGAUGE_HOST_DEVICE inline formulas::Parameters apply_rule(formulas::Interval range,
                                                            const QParamsRule& rule) {
  if (is_fused(rule.scheme)) {
    return formulas::fused(range, rule.levels, rule.scheme == Scheme::fused_symmetric,
                           rule.smallest_fused_scale);
  }
  if (!range.observed()) return {};
  if (rule.scheme == Scheme::affine) return formulas::affine(range, rule.levels, rule.eps);
  if (rule.scheme == Scheme::float_zero_point)
    return formulas::with_float_zero_point(range, rule.levels, rule.eps);
  const std::int64_t middle = rule.levels.min + (rule.levels.steps() + 1) / 2;
  return {formulas::symmetric_scale(range, rule.levels, rule.eps),
          static_cast<double>(rule.symmetric_zero_point.value_or(middle))};
}

/// `apply_rule`, but it throws ValueError for a reversed range.
formulas::Parameters choose_qparams(formulas::Interval range, const QParamsRule& rule);

/// The same for every channel of float32 tensors on the CPU. Returns how many channels were never observed.
std::int64_t write_qparams(const TensorView& min, const TensorView& max, const QParamsRule& rule,
                           const MutableTensorView& scale, const MutableTensorView& zero_point);

/// The grid of one fake quantization. `scale` is float32, and `zero_point` int32, int64 or float32.
struct Quantizer {
  formulas::Rounding rounding;
  formulas::Levels levels;
  std::optional<std::int64_t> axis;
  TensorView scale;
  /// None stands for zeros.
  std::optional<TensorView> zero_point;
  /// Only for a GPU, where the host cannot read it: while its one element is 0, the input passes unchanged.
  std::optional<TensorView> enabled = {};
};

/// Checks the arguments, and runs `kernels::fake_quantize`. The quantizer's tensors are where the input is.
/// On a GPU their values go unchecked, and wrong ones give NaN.
void fake_quantize(const TensorView& input, const Quantizer& quantizer, const MutableTensorView& output,
                   const std::optional<MutableTensorView>& inside, const Executor& executor);

/// The same for a quantizer whose tensors are on the CPU, wherever the input is.
void fake_quantize_from_host(const TensorView& input, const Quantizer& quantizer,
                             const MutableTensorView& output, const std::optional<MutableTensorView>& inside,
                             const Executor& executor);

}  // namespace bitgauge::observe
