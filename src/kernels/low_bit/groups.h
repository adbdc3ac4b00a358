// Fake quantization of groups of neighbouring values, and its gradients, each in one pass over memory.
#pragma once

#include <cstdint>
#include <optional>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/low_bit.h"

namespace bitgauge::low_bit {

/// All tensors are contiguous. Values are float16, bfloat16 or float32, and each group has a float32 in
/// `scales` and in `zeros`. Those two are written, unless the scheme's range is given.
struct Forward {
  TensorView input;
  MutableTensorView scales;
  MutableTensorView zeros;
  MutableTensorView output;
  /// Of `mask_bytes` for each group, with a bit for each value.
  std::optional<MutableTensorView> inside;
};

/// `saved` is the input, or for a scheme that `is_masked` it may be what `inside` received. The gradients of
/// the scales and the zeros need the input.
struct Backward {
  TensorView gradient;
  TensorView saved;
  TensorView scales;
  TensorView zeros;
  MutableTensorView of_input;
  std::optional<MutableTensorView> of_scales;
  std::optional<MutableTensorView> of_zeros;
};

constexpr std::int64_t mask_bytes(std::int64_t size) { return (size + 7) / 8; }

void round_groups(const Scheme& scheme, const Forward& tensors, const Executor& executor);
void differentiate_groups(const Scheme& scheme, const Backward& tensors, const Executor& executor);

}  // namespace bitgauge::low_bit
