// Our element types and ONNX's numbers for them.
#pragma once

#include <optional>

#include "bitgauge/tensor.h"

namespace bitgauge::graph {

std::optional<DType> dtype_of(int onnx_type);
int onnx_type_of(DType dtype);

}  // namespace bitgauge::graph
