#include "ir/ports.h"

#include "ir/onnx/document.h"

namespace bitgauge::ir {

std::vector<std::string> axis_names(const Graph::Port& port) {
  onnx::TypeProto type;
  std::vector<std::string> names;
  if (!type.ParseFromString(port.declared)) return names;
  for (const auto& axis : type.tensor_type().shape().dim()) names.push_back(axis.dim_param());
  return names;
}

}  // namespace bitgauge::ir
