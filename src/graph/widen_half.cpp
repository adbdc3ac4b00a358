#include <algorithm>
#include <cstring>

#include "core/half.h"
#include "graph/rewrites.h"

namespace bitgauge::graph {
namespace {

using onnx::TensorProto;

bool has_half_layer(const Editor& editor) {
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    if (!is(node, "Conv") && !is(node, "Gemm") && !is(node, "MatMul")) continue;
    const int parent = editor.producer(node.input(1));
    const bool turned = parent >= 0 && is(editor.node(parent), "Transpose");
    if (editor.dtype(turned ? editor.node(parent).input(0) : node.input(1)) == DType::float16) return true;
  }
  return false;
}

void widen(Document& document, TensorProto& tensor) {
  if (tensor.data_type() != TensorProto::FLOAT16) return;
  const std::string_view bytes = document.bytes_of(tensor);
  std::vector<std::uint16_t> bits(tensor.int32_data().begin(), tensor.int32_data().end());
  if (!bytes.empty()) {
    bits.resize(bytes.size() / sizeof(std::uint16_t));
    std::memcpy(bits.data(), bytes.data(), bits.size() * sizeof(std::uint16_t));
  }
  std::string wide(bits.size() * sizeof(float), 0);
  for (std::size_t i = 0; i < bits.size(); ++i) {
    const float value{std::bit_cast<Float16>(bits[i])};
    std::memcpy(&wide[i * sizeof value], &value, sizeof value);
  }
  tensor.clear_int32_data();
  tensor.set_data_type(TensorProto::FLOAT);
  document.set_bytes(tensor, std::move(wide));
}

bool is_half(const onnx::ValueInfoProto& value) {
  return value.type().tensor_type().elem_type() == TensorProto::FLOAT16;
}

void widen(google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values) {
  for (onnx::ValueInfoProto& value : values) {
    if (is_half(value)) value.mutable_type()->mutable_tensor_type()->set_elem_type(TensorProto::FLOAT);
  }
}

}  // namespace

void widen_half(Editor& editor) {
  if (!has_half_layer(editor)) return;
  Document& document = editor.document();
  onnx::GraphProto& main = *document.proto.mutable_graph();

  // The inputs and outputs keep their names and their type, so inside they get other names.
  std::map<std::string, std::string> inner;
  for (const auto* list : {&main.input(), &main.output()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      if (is_half(value)) inner.try_emplace(value.name(), editor.unique_name(value.name() + "_float32"));
    }
  }
  const auto rename = [&](std::string& name) {
    if (const auto found = inner.find(name); found != inner.end()) name = found->second;
  };
  for_each_tensor(document.proto, [&](TensorProto& tensor) { widen(document, tensor); });
  for_each_graph(main, [&](onnx::GraphProto& graph) {
    for (TensorProto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
    for (onnx::ValueInfoProto& value : *graph.mutable_value_info()) rename(*value.mutable_name());
    widen(*graph.mutable_value_info());
    if (&graph != &main) {
      widen(*graph.mutable_input());
      widen(*graph.mutable_output());
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      std::ranges::for_each(*node.mutable_input(), rename);
      std::ranges::for_each(*node.mutable_output(), rename);
      for (const char* type : {"to", "dtype", "output_dtype"}) {
        if (int_attribute(node, type, 0) == TensorProto::FLOAT16)
          set_attribute(node, type, TensorProto::FLOAT);
      }
    }
  });

  for (const onnx::ValueInfoProto& input : main.input()) {
    if (const auto entry = inner.extract(input.name()))
      set_attribute(editor.add_node("Cast", {entry.key()}, entry.mapped()), "to", TensorProto::FLOAT);
  }
  for (const auto& [output, wide] : inner)
    set_attribute(editor.add_node("Cast", {wide}, output), "to", TensorProto::FLOAT16);
}

}  // namespace bitgauge::graph
