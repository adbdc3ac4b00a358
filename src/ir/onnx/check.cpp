#include "ir/onnx/check.h"

#include <onnx/defs/schema.h>

#include <set>

#include "core/fail.h"

namespace bitgauge::ir::wire {
namespace {

/// How many entries the one list that is meant for the tensor's type has.
int entries_for_type(const onnx::TensorProto& tensor) {
  switch (tensor.data_type()) {
    case onnx::TensorProto::FLOAT:
      return tensor.float_data_size();
    case onnx::TensorProto::DOUBLE:
      return tensor.double_data_size();
    case onnx::TensorProto::INT64:
      return tensor.int64_data_size();
    case onnx::TensorProto::UINT32:
    case onnx::TensorProto::UINT64:
      return tensor.uint64_data_size();
    default:
      return tensor.int32_data_size();
  }
}

void check_tensor(const Document& document, const onnx::TensorProto& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor.data_type());
  if (!dtype) return;
  const Dims shape({tensor.dims().data(), static_cast<std::size_t>(tensor.dims_size())});
  const std::size_t bytes = document.size_of_bytes(tensor);
  const std::int64_t held = bytes > 0 ? bytes / size_of(*dtype)
                                      : std::int64_t{tensor.float_data_size()} + tensor.int32_data_size() +
                                            tensor.int64_data_size() + tensor.double_data_size() +
                                            tensor.uint64_data_size();
  if (held != element_count(shape) || bytes % size_of(*dtype) != 0) {
    fail("tensor {} has shape {}, but holds {} values", quote(tensor.name()), to_string(shape), held);
  }
  if (bytes == 0 && held != entries_for_type(tensor))
    fail("tensor {} keeps its values in the list of another type", quote(tensor.name()));
}

/// The names that a graph has before its first node.
std::set<std::string_view> given_names(const onnx::GraphProto& graph) {
  std::set<std::string_view> names;
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  return names;
}

void check_nodes(onnx::GraphProto& outermost, int opset) {
  for_each_graph(outermost, [&](const onnx::GraphProto& graph) {
    const std::set<std::string_view> given = given_names(graph);
    for (const onnx::NodeProto& node : graph.node()) {
      for (const std::string& output : node.output()) {
        if (!output.empty() && given.contains(output))
          fail("a node produces {}, which is also an input or an initializer", quote(output));
      }
      if (!is_standard(node)) continue;
      if (const auto* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset)) schema->Verify(node);
      if (opset < 1 || node.output().empty())
        fail("a {} node has no operator set or no output", quote(node.op_type()));
    }
  });
}

/// That something gives each output. ONNX's converter follows a null pointer otherwise.
void check_sources(const onnx::GraphProto& graph) {
  std::set<std::string_view> known = given_names(graph);
  for (const auto& node : graph.node()) known.insert(node.output().begin(), node.output().end());
  for (const auto& output : graph.output()) {
    if (!known.contains(output.name())) fail("nothing gives its output {}", quote(output.name()));
  }
}

/// Inlining converts a function of another operator set, and ONNX's converter trusts what it is given.
void check_function(const onnx::FunctionProto& function, int model_opset) {
  onnx::ModelProto alone;
  *alone.mutable_opset_import() = function.opset_import();
  if (opset_of(alone) == model_opset || opset_of(alone) == 0) return;
  onnx::GraphProto& body = *alone.mutable_graph();
  *body.mutable_node() = function.node();
  for (const std::string& name : function.input()) body.add_input()->set_name(name);
  for (const std::string& name : function.output()) body.add_output()->set_name(name);
  check_nodes(body, opset_of(alone));
  check_sources(body);
}

}  // namespace

void check(Document& document) {
  for_each_tensor(document.proto, [&](const onnx::TensorProto& tensor) { check_tensor(document, tensor); });
  const int opset = opset_of(document.proto);
  check_nodes(*document.proto.mutable_graph(), opset);
  for (const onnx::FunctionProto& function : document.proto.functions()) check_function(function, opset);
}

}  // namespace bitgauge::ir::wire
