// A file that holds one TensorProto, as in ONNX's test data.
#pragma once

#include <string>

#include "bitgauge/tensor.h"

namespace bitgauge::ir {

struct SavedTensor {
  /// It may be empty.
  std::string name;
  /// Strings are uint8, with one more axis that holds each one's bytes and then zeros.
  Tensor values;
  bool is_text = false;
};

/// `bytes` are the whole file, and `file` is its quoted name. Throws Error unless they are a complete tensor
/// of numbers or strings.
SavedTensor parse_tensor_file(std::string bytes, const std::string& file);

}  // namespace bitgauge::ir
