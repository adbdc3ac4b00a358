// Rounding values to a grid of levels and back, and the gradient of that.
#pragma once

#include <optional>
#include <span>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/value_formulas.h"

namespace bitgauge::kernels {

struct FakeQuantizeOptions {
  formulas::Rounding rounding = formulas::Rounding::then_shift;
  formulas::Levels levels;
  /// With an axis, the spans hold one entry for each index along it; without, one in all. They are on
  /// the host, wherever the tensors are.
  std::optional<int> axis;
  std::span<const float> scales;
  std::span<const float> zero_points;
};

/// Throws unless `output` is like `input`, and `inside` a boolean tensor of that shape on that device.
void check_outputs(const TensorView& input, const TensorView& output,
                   const std::optional<TensorView>& inside);

/// `formulas::fake_quantize` on every element. `output` has the input's shape and type, and may be the input.
/// `inside` is a boolean tensor of that shape. All take any strides, and are fastest with the same ones.
void fake_quantize(const TensorView& input, const FakeQuantizeOptions& options,
                   const MutableTensorView& output, const std::optional<MutableTensorView>& inside,
                   const Executor& executor);

/// `output` is `gradient` where `inside` is true, and zero elsewhere.
void pass_inside(const TensorView& gradient, const TensorView& inside, const MutableTensorView& output,
                 const Executor& executor);

}  // namespace bitgauge::kernels
