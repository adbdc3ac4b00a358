#include "graph/document.h"

#include <algorithm>
#include <array>
#include <utility>

namespace bitgauge::graph {
namespace {

using onnx::TensorProto;

/// Smaller tensors stay in the graph, where shape inference can read them.
constexpr std::size_t blob_threshold = 1024;

// In the order of DType.
constexpr std::array onnx_types{TensorProto::FLOAT16, TensorProto::BFLOAT16, TensorProto::FLOAT,
                                TensorProto::DOUBLE,  TensorProto::INT8,     TensorProto::UINT8,
                                TensorProto::INT16,   TensorProto::UINT16,   TensorProto::INT32,
                                TensorProto::UINT32,  TensorProto::INT64,    TensorProto::UINT64,
                                TensorProto::BOOL};

bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

void for_each_nested_graph(onnx::NodeProto& node, const std::function<void(onnx::GraphProto&)>& visit) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) for_each_graph(*attribute.mutable_g(), visit);
    for (onnx::GraphProto& nested : *attribute.mutable_graphs()) for_each_graph(nested, visit);
  }
}

struct TensorWalk {
  const std::function<void(TensorProto&)>& dense;
  const std::function<void(TensorProto&)>& sparse;

  void operator()(TensorProto& tensor) const { dense(tensor); }
  void operator()(onnx::SparseTensorProto& tensor) const {
    if (sparse && tensor.has_values()) sparse(*tensor.mutable_values());
    if (sparse && tensor.has_indices()) sparse(*tensor.mutable_indices());
  }
  void operator()(onnx::AttributeProto& attribute) const {
    if (attribute.has_t()) (*this)(*attribute.mutable_t());
    if (attribute.has_sparse_tensor()) (*this)(*attribute.mutable_sparse_tensor());
    if (attribute.has_g()) (*this)(*attribute.mutable_g());
    each(attribute.mutable_tensors(), attribute.mutable_sparse_tensors(), attribute.mutable_graphs());
  }
  void operator()(onnx::NodeProto& node) const { each(node.mutable_attribute()); }
  void operator()(onnx::GraphProto& graph) const {
    each(graph.mutable_initializer(), graph.mutable_sparse_initializer(), graph.mutable_node());
  }
  void operator()(onnx::FunctionProto& function) const {
    each(function.mutable_attribute_proto(), function.mutable_node());
  }
  void each(auto*... lists) const { (std::for_each(lists->begin(), lists->end(), *this), ...); }
};

onnx::AttributeProto& fresh_attribute(onnx::NodeProto& node, const std::string& name,
                                      onnx::AttributeProto::AttributeType type) {
  remove_attribute(node, name);
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

}  // namespace

std::string_view Document::bytes_of(const TensorProto& tensor) const {
  if (tensor.data_location() != TensorProto::EXTERNAL) return tensor.raw_data();
  return blob_of(tensor).bytes();
}

void Document::set_bytes(TensorProto& tensor, std::string bytes) {
  set_blob(tensor, std::make_shared<const Blob>(std::move(bytes)));
}

const Blob& Document::blob_of(const TensorProto& tensor) const {
  return *blobs.at(std::stoul(tensor.external_data(0).value()));
}

void Document::set_blob(TensorProto& tensor, std::shared_ptr<const Blob> blob) {
  tensor.clear_external_data();
  tensor.clear_data_location();
  if (blob->bytes().size() < blob_threshold) return tensor.set_raw_data(blob->bytes());
  tensor.clear_raw_data();
  tensor.set_data_location(TensorProto::EXTERNAL);
  auto& entry = *tensor.add_external_data();
  entry.set_key("location");
  entry.set_value(std::to_string(blobs.size()));
  blobs.push_back(std::move(blob));
}

std::optional<DType> dtype_of(int onnx_type) {
  const auto found = std::ranges::find(onnx_types, onnx_type);
  if (found == onnx_types.end()) return std::nullopt;
  return static_cast<DType>(found - onnx_types.begin());
}

int onnx_type_of(DType dtype) { return onnx_types.at(static_cast<std::size_t>(dtype)); }

int opset_of(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (is_standard_domain(opset.domain())) return static_cast<int>(opset.version());
  }
  return 0;
}

bool is_standard(const onnx::NodeProto& node) { return is_standard_domain(node.domain()); }

bool is(const onnx::NodeProto& node, std::string_view op_type) {
  return node.op_type() == op_type && is_standard(node);
}

const std::string& input_of(const onnx::NodeProto& node, int index) {
  static const std::string none;
  return index < node.input_size() ? node.input(index) : none;
}

void set_input(onnx::NodeProto& node, int index, const std::string& name) {
  while (node.input_size() <= index) node.add_input();
  node.set_input(index, name);
}

const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

std::int64_t int_attribute(const onnx::NodeProto& node, std::string_view name, std::int64_t otherwise) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->i() : otherwise;
}

float float_attribute(const onnx::NodeProto& node, std::string_view name, float otherwise) {
  const auto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->f() : otherwise;
}

void remove_attribute(onnx::NodeProto& node, std::string_view name) {
  erase_where(node.mutable_attribute(), [&](const auto& attribute) { return attribute.name() == name; });
}

void set_attribute(onnx::NodeProto& node, const std::string& name, std::int64_t value) {
  fresh_attribute(node, name, onnx::AttributeProto::INT).set_i(value);
}

void set_attribute(onnx::NodeProto& node, const std::string& name, const std::string& value) {
  fresh_attribute(node, name, onnx::AttributeProto::STRING).set_s(value);
}

void for_each_graph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) for_each_nested_graph(node, visit);
}

void for_each_tensor(onnx::ModelProto& model, const std::function<void(TensorProto&)>& visit,
                     const std::function<void(TensorProto&)>& visit_sparse) {
  const TensorWalk walk{visit, visit_sparse};
  walk(*model.mutable_graph());
  walk.each(model.mutable_functions());
}

std::vector<std::string> captured_by(onnx::NodeProto& node) {
  std::vector<std::string> names;
  for_each_nested_graph(node, [&](const onnx::GraphProto& graph) {
    for (const onnx::NodeProto& inner : graph.node())
      names.insert(names.end(), inner.input().begin(), inner.input().end());
    for (const onnx::ValueInfoProto& output : graph.output()) names.push_back(output.name());
  });
  return names;
}

}  // namespace bitgauge::graph
