// Fake quantization on a GPU. The tensors have passed the checks of kernels/fake_quantize.h.
#pragma once

#include <optional>

#include "core/value_formulas.h"
#include "device/queue.h"
#include "kernels/cuda/switch.h"

namespace bitgauge::kernels {

/// `FakeQuantizeOptions` with its numbers in device memory. The host cannot check those without waiting, so a
/// channel whose scale or zero point the CPU would refuse becomes NaN.
struct DeviceQuantizer {
  formulas::Rounding rounding;
  formulas::Levels levels;
  std::optional<int> axis;
  const float* scales;
  /// float32, int32 or int64. Null stands for zeros.
  const void* zero_points;
  DType zero_point_type;
  /// While it is off, the output is the input and everything is inside.
  Switch enabled = {};
};

void fake_quantize(const device::Queue& queue, const TensorView& input, const DeviceQuantizer& quantizer,
                   const MutableTensorView& output, const std::optional<MutableTensorView>& inside);

void pass_inside(const device::Queue& queue, const TensorView& gradient, const TensorView& inside,
                 const MutableTensorView& output);

}  // namespace bitgauge::kernels
