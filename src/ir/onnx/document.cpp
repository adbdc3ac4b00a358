#include "ir/onnx/document.h"

#include <algorithm>
#include <utility>

namespace bitgauge::ir::wire {
namespace {

using onnx::TensorProto;

/// Smaller tensors stay in the graph, where shape inference can read them.
constexpr std::size_t blob_threshold = 1024;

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

}  // namespace

std::size_t Document::size_of_bytes(const TensorProto& tensor) const {
  return tensor.data_location() == TensorProto::EXTERNAL ? blob_of(tensor)->size() : tensor.raw_data().size();
}

void Document::set_bytes(TensorProto& tensor, std::string bytes) {
  set_blob(tensor, std::make_shared<const Blob>(std::move(bytes)));
}

const std::shared_ptr<const Blob>& Document::blob_of(const TensorProto& tensor) const {
  return blobs.at(std::stoul(tensor.external_data(0).value()));
}

void Document::set_blob(TensorProto& tensor, std::shared_ptr<const Blob> blob) {
  tensor.clear_external_data();
  tensor.clear_data_location();
  if (blob->size() < blob_threshold)
    return blob->read([&](std::string_view bytes) { tensor.set_raw_data(bytes); });
  tensor.clear_raw_data();
  tensor.set_data_location(TensorProto::EXTERNAL);
  auto& entry = *tensor.add_external_data();
  entry.set_key("location");
  entry.set_value(std::to_string(blobs.size()));
  blobs.push_back(std::move(blob));
}

void Document::embed(TensorProto& tensor) const {
  if (tensor.data_location() != TensorProto::EXTERNAL) return;
  blob_of(tensor)->read([&](std::string_view bytes) { tensor.set_raw_data(bytes); });
  tensor.clear_external_data();
  tensor.clear_data_location();
}

int opset_of(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (is_standard_domain(opset.domain())) return static_cast<int>(opset.version());
  }
  return 0;
}

bool is_standard(const onnx::NodeProto& node) { return is_standard_domain(node.domain()); }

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

void for_each_tensor(onnx::AttributeProto& attribute, const std::function<void(TensorProto&)>& visit) {
  TensorWalk{visit, visit}(attribute);
}

}  // namespace bitgauge::ir::wire
