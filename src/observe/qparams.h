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
};

/// Throws ValueError for levels or an `eps` out of bounds.
void check(const QParamsRule& rule);

/// A range that was never observed gives scale 1 and zero point 0, or what the fused schemes give for zeros.
formulas::Parameters choose_qparams(formulas::Interval range, const QParamsRule& rule);

/// The same for every channel of float32 tensors. Returns how many channels were never observed.
std::int64_t write_qparams(const TensorView& min, const TensorView& max, const QParamsRule& rule,
                           const MutableTensorView& scale, const MutableTensorView& zero_point);

/// The grid of one fake quantization. `scale` is float32, and `zero_point` int32, int64 or float32.
struct Quantizer {
  formulas::Rounding rounding;
  formulas::Levels levels;
  std::optional<std::int64_t> axis;
  TensorView scale;
  TensorView zero_point;
};

/// Checks the arguments, and runs `kernels::fake_quantize`.
void fake_quantize(const TensorView& input, const Quantizer& quantizer, const MutableTensorView& output,
                   const std::optional<MutableTensorView>& inside, const Executor& executor);

}  // namespace bitgauge::observe
