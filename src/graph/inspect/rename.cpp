#include "graph/inspect/rename.h"

namespace bitgauge::graph {

void rename_tensors(onnx::GraphProto& graph, const std::function<std::string(const std::string&)>& renamed) {
  // An empty name stands for an input or output that is left out.
  const auto rename = [&](std::string& name) {
    if (!name.empty()) name = renamed(name);
  };
  for_each_graph(graph, [&](onnx::GraphProto& scope) {
    for (auto* values : {scope.mutable_input(), scope.mutable_output(), scope.mutable_value_info()}) {
      for (onnx::ValueInfoProto& value : *values) rename(*value.mutable_name());
    }
    for (onnx::TensorProto& tensor : *scope.mutable_initializer()) rename(*tensor.mutable_name());
    for (auto& tensor : *scope.mutable_sparse_initializer()) rename(*tensor.mutable_values()->mutable_name());
    for (onnx::NodeProto& node : *scope.mutable_node()) {
      for (std::string& name : *node.mutable_input()) rename(name);
      for (std::string& name : *node.mutable_output()) rename(name);
    }
  });
}

}  // namespace bitgauge::graph
