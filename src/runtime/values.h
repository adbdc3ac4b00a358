// Between our tensors and ONNX Runtime's values.
#pragma once

#include "runtime/ort.h"

namespace bitgauge::runtime {

/// `tensor` must be contiguous, and outlive the value.
Ort::Value borrow(const TensorView& tensor);
/// From contiguous code points, as `InputSpec::is_text` describes them.
Ort::Value to_strings(const TensorView& code_points);
/// Of a tensor of numbers, or of a sequence of maps, whose values become rows.
Tensor copy_of(const Ort::Value& value);

}  // namespace bitgauge::runtime
