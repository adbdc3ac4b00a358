// A caller's tensors, checked against what a model declares.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bitgauge/tensor.h"
#include "core/input_spec.h"

namespace bitgauge::runtime {

/// `"ids" (int64 [N, ?]), "mask" (bool [N, ?])`.
std::string describe_inputs(std::span<const InputSpec> inputs);

/// Whether `input` takes a tensor of this shape.
bool fits(const InputSpec& input, const Dims& shape);

/// Throws TypeError for a tensor that is not in host memory.
void check_on_host(const InputSpec& input, const TensorView& tensor);

/// Throws TypeError or ValueError, with what `input` needs.
void check_input(const InputSpec& input, const TensorView& tensor);

Tensor contiguous_copy(const TensorView& tensor);
std::vector<TensorView> views_of(std::span<const Tensor> tensors);

/// `rows` rows along axis 0 from row `first`, going round again where the tensor ends.
Tensor take_rows(const Tensor& tensor, std::int64_t first, std::int64_t rows);

}  // namespace bitgauge::runtime
