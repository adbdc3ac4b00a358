#include <unordered_map>
#include <utility>

#include "core/fail.h"
#include "ir/onnx/translate.h"

namespace bitgauge::ir::wire {
namespace {

using onnx::AttributeProto;

void restore(google::protobuf::MessageLite& message, const std::string& bytes) {
  if (!message.ParseFromString(bytes)) fail("a part of the model cannot be read back");
}

class Writer {
 public:
  explicit Writer(const Model& model) : model_(model) {}

  Document run() && {
    const Header& header = model_.header;
    onnx::ModelProto& proto = document_.proto;
    restore(proto, header.carried);
    proto.set_ir_version(header.ir_version);
    for (const auto& [domain, version] : header.opsets) {
      proto.add_opset_import()->set_domain(domain);
      proto.mutable_opset_import()->rbegin()->set_version(version);
    }
    for (const auto& [key, value] : header.metadata) {
      proto.add_metadata_props()->set_key(key);
      proto.mutable_metadata_props()->rbegin()->set_value(value);
    }
    place_constants();
    write_graph(model_.main(), *proto.mutable_graph());
    document_.files = header.files;
    return std::move(document_);
  }

 private:
  void place_constants() {
    std::unordered_map<const Value*, const Graph*> homes;
    const auto serve = [&](const Value* value, const Graph* graph) {
      if (value == nullptr || !value->constant) return;
      const Graph*& home =
          homes.try_emplace(value, value->home != nullptr ? value->home : &model_.main()).first->second;
      while (!home->encloses(graph)) home = home->owner->graph;
    };
    for (const Node* node : model_.nodes()) {
      for (const Value* input : node->inputs) serve(input, node->graph);
    }
    for (const Graph* graph : model_.graphs()) {
      for (const Graph::Port& output : graph->outputs) serve(output.value, graph);
    }
    for (const Value* value : model_.values()) {
      if (const auto found = homes.find(value); found != homes.end())
        constants_[found->second].push_back(value);
    }
  }

  void write_constant(const Constant& constant, onnx::TensorProto& tensor) {
    if (constant.carried) return restore(tensor, *constant.carried);
    tensor.set_data_type(constant.type);
    tensor.mutable_dims()->Assign(constant.shape.begin(), constant.shape.end());
    document_.set_blob(tensor, constant.blob);
  }

  void write_initializer(const std::string& name, const Constant& constant, onnx::GraphProto& graph) {
    if (constant.is_sparse) {
      restore(*graph.add_sparse_initializer(), *constant.carried);
      return graph.mutable_sparse_initializer()->rbegin()->mutable_values()->set_name(name);
    }
    write_constant(constant, *graph.add_initializer());
    graph.mutable_initializer()->rbegin()->set_name(name);
  }

  void write_attribute(const Attribute& attribute, AttributeProto& proto) {
    const auto write = [&]<class T>(const T& content) {
      if constexpr (std::is_same_v<T, std::int64_t>) {
        proto.set_type(AttributeProto::INT);
        proto.set_i(content);
      } else if constexpr (std::is_same_v<T, float>) {
        proto.set_type(AttributeProto::FLOAT);
        proto.set_f(content);
      } else if constexpr (std::is_same_v<T, std::string>) {
        proto.set_type(AttributeProto::STRING);
        proto.set_s(content);
      } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
        proto.set_type(AttributeProto::INTS);
        proto.mutable_ints()->Assign(content.begin(), content.end());
      } else if constexpr (std::is_same_v<T, std::vector<float>>) {
        proto.set_type(AttributeProto::FLOATS);
        proto.mutable_floats()->Assign(content.begin(), content.end());
      } else if constexpr (std::is_same_v<T, Constant>) {
        proto.set_type(AttributeProto::TENSOR);
        write_constant(content, *proto.mutable_t());
      } else if constexpr (std::is_same_v<T, Graph*>) {
        proto.set_type(AttributeProto::GRAPH);
        write_graph(*content, *proto.mutable_g());
      } else {
        restore(proto, content.bytes);
      }
    };
    std::visit(write, attribute.content);
    proto.set_name(attribute.name);
  }

  /// The value's type replaces the declared one, which a pass may have outdated.
  static void write_port(const Graph::Port& port, onnx::ValueInfoProto& info) {
    info.set_name(port.value->name);
    if (!port.declared.empty()) restore(*info.mutable_type(), port.declared);
    if (port.value->type != unknown_type && (port.declared.empty() || info.type().has_tensor_type()))
      info.mutable_type()->mutable_tensor_type()->set_elem_type(port.value->type);
    if (!port.declared.empty()) return;
    for (const std::int64_t length : port.value->declared_lengths) {
      auto& axis = *info.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim();
      if (length >= 0) axis.set_dim_value(length);
    }
  }

  void write_node(const Node& node, onnx::GraphProto& graph) {
    onnx::NodeProto& proto = *graph.add_node();
    if (!node.name.empty()) proto.set_name(node.name);
    proto.set_op_type(node.op_type);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    if (!node.overload.empty()) proto.set_overload(node.overload);
    for (const Value* input : node.inputs) proto.add_input(input != nullptr ? input->name : "");
    for (Value* output : node.outputs) {
      proto.add_output(output != nullptr ? output->name : "");
      // ONNX's own tools cannot work out the types of other domains' operators.
      if (output != nullptr && !node.domain.empty() && output->type != unknown_type && !output->is_output)
        write_port({output}, *graph.add_value_info());
    }
    for (const Attribute& attribute : node.attributes) write_attribute(attribute, *proto.add_attribute());
  }

  void write_graph(const Graph& graph, onnx::GraphProto& proto) {
    proto.set_name(graph.name);
    for (const Graph::Port& input : graph.inputs) {
      write_port(input, *proto.add_input());
      if (input.preset) write_initializer(input.value->name, *input.preset, proto);
    }
    for (const Graph::Port& output : graph.outputs) write_port(output, *proto.add_output());
    for (const Value* value : constants_[&graph]) {
      if (value->constant) write_initializer(value->name, *value->constant, proto);
    }
    for (const Node* node : graph.nodes) {
      if (node->graph == &graph) write_node(*node, proto);
    }
  }

  const Model& model_;
  Document document_;
  std::unordered_map<const Graph*, std::vector<const Value*>> constants_;
};

}  // namespace

Document to_document(const Model& model) { return Writer(model).run(); }

}  // namespace bitgauge::ir::wire
