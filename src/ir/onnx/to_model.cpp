#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "ir/onnx/translate.h"

namespace bitgauge::ir::wire {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

std::string standard_as_empty(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

class Reader {
 public:
  Reader(Document& document, bool outline) : document_(document), outline_(outline) {}

  Model run() && {
    onnx::ModelProto& proto = document_.proto;
    for_each_graph(*proto.mutable_graph(), [&](const onnx::GraphProto& graph) { reserve_names(graph); });
    read_graph(*proto.mutable_graph(), model_.main());

    Header& header = model_.header = {.ir_version = proto.ir_version(),
                                      .has_functions = !proto.functions().empty(),
                                      .files = document_.files};
    for (const auto& opset : proto.opset_import())
      header.opsets.try_emplace(standard_as_empty(opset.domain()), opset.version());
    for (const auto& entry : proto.metadata_props()) header.metadata[entry.key()] = entry.value();
    proto.clear_graph();
    proto.clear_opset_import();
    proto.clear_metadata_props();
    for_each_tensor(proto, [&](TensorProto& tensor) { embed(tensor); });
    header.carried = proto.SerializeAsString();
    return std::move(model_);
  }

 private:
  using Scope = std::unordered_map<std::string, Value*>;

  void reserve_names(const onnx::GraphProto& graph) {
    for (const auto& input : graph.input()) model_.reserve_name(input.name());
    for (const auto& tensor : graph.initializer()) model_.reserve_name(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) model_.reserve_name(tensor.values().name());
    for (const auto& node : graph.node()) {
      model_.reserve_name(node.name());
      for (const std::string& output : node.output()) model_.reserve_name(output);
    }
  }

  void embed(TensorProto& tensor) const {
    if (!outline_) document_.embed(tensor);
  }

  Constant read_constant(TensorProto& tensor) const {
    Constant constant{tensor.data_type(),
                      Dims({tensor.dims().data(), static_cast<std::size_t>(tensor.dims_size())})};
    const bool external = tensor.data_location() == TensorProto::EXTERNAL;
    const std::optional<DType> dtype = dtype_of(constant.type);
    if (external && !outline_) {
      constant.blob = document_.blob_of(tensor);
    } else if (!tensor.raw_data().empty()) {
      constant.blob = std::make_shared<const Blob>(std::move(*tensor.mutable_raw_data()));
    } else if (dtype && !external) {
      constant.blob = std::make_shared<const Blob>(bytes_of_lists(tensor, size_of(*dtype)));
    } else {
      constant.carried = std::make_shared<const std::string>(tensor.SerializeAsString());
    }
    return constant;
  }

  Value& define(Graph* graph, const std::string& name) {
    Value*& value = scopes_.back()[name];
    if (value == nullptr)
      value = &model_.add_value(graph, model_.find(name) == nullptr ? name : model_.unique_name(name));
    return *value;
  }

  void define_constant(Graph& graph, const std::string& name, Constant constant) {
    Value& value = define(nullptr, name);
    value.home = &graph;
    value.type = constant.type;
    value.constant = std::move(constant);
  }

  Value* find(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    return nullptr;
  }

  void note_type(const onnx::ValueInfoProto& info) {
    const auto found = scopes_.back().find(info.name());
    if (found != scopes_.back().end() && found->second->type == unknown_type)
      found->second->type = info.type().tensor_type().elem_type();
  }

  void read_attribute(AttributeProto& attribute, Node& node) {
    const auto add = [&](Attribute::Content content) { node.set(attribute.name(), std::move(content)); };
    const AttributeProto::AttributeType type = attribute.type();
    if (attribute.has_g())
      return read_graph(*attribute.mutable_g(), model_.add_graph(node, attribute.name()));
    if (!attribute.graphs().empty())
      fail("node {} has a list of graphs, which no runtime takes", quote(node.name));
    if (type == AttributeProto::INT) return add(attribute.i());
    if (type == AttributeProto::FLOAT) return add(attribute.f());
    if (type == AttributeProto::STRING) return add(attribute.s());
    if (type == AttributeProto::INTS)
      return add(std::vector(attribute.ints().begin(), attribute.ints().end()));
    if (type == AttributeProto::FLOATS)
      return add(std::vector(attribute.floats().begin(), attribute.floats().end()));
    if (type == AttributeProto::TENSOR) return add(read_constant(*attribute.mutable_t()));
    for_each_tensor(attribute, [&](TensorProto& tensor) { embed(tensor); });
    add(Attribute::Carried{attribute.SerializeAsString()});
  }

  Node& declare_node(const onnx::NodeProto& proto, Graph& graph) {
    std::vector<Value*> outputs;
    for (const std::string& name : proto.output()) {
      if (scopes_.back().contains(name) && !name.empty()) fail("two nodes produce {}", quote(name));
      outputs.push_back(name.empty() ? nullptr : &define(&graph, name));
    }
    Node& node = model_.add_unnamed_node(graph, proto.op_type(), {}, outputs);
    node.name = node.given_name = proto.name();
    if (!node.name.empty() && !node_names_.insert(node.name).second)
      node.name = model_.unique_name(node.name);
    node.domain = standard_as_empty(proto.domain());
    node.overload = proto.overload();
    return node;
  }

  // Some exporters list every constant as an input. Where no weight is listed, the caller is meant to set
  // them.
  void read_inputs(const onnx::GraphProto& proto, Graph& graph) {
    const auto is_weight = [&](const onnx::ValueInfoProto& input) {
      const Value& value = define(&graph, input.name());
      return value.constant && value.constant->shape.size() > 1;
    };
    const bool has_presets = graph.owner == nullptr && document_.proto.ir_version() >= 4 &&
                             std::ranges::none_of(proto.input(), is_weight);
    for (const onnx::ValueInfoProto& input : proto.input()) {
      Value& value = define(&graph, input.name());
      if (value.constant && !has_presets) continue;
      value.graph = &graph;
      graph.inputs.push_back({&value, input.type().SerializeAsString(), std::exchange(value.constant, {})});
    }
  }

  // All that a graph defines is known before any of its nodes is connected, so they may stand in any order.
  void read_graph(onnx::GraphProto& proto, Graph& graph) {
    scopes_.emplace_back();
    graph.name = proto.name();
    for (TensorProto& tensor : *proto.mutable_initializer())
      define_constant(graph, tensor.name(), read_constant(tensor));
    for (const auto& tensor : proto.sparse_initializer()) {
      define_constant(graph, tensor.values().name(),
                      {.type = tensor.values().data_type(),
                       .carried = std::make_shared<const std::string>(tensor.SerializeAsString()),
                       .is_sparse = true});
    }
    read_inputs(proto, graph);
    for (const onnx::NodeProto& node : proto.node()) declare_node(node, graph);
    for (const auto* list : {&proto.input(), &proto.output(), &proto.value_info()}) {
      for (const onnx::ValueInfoProto& info : *list) note_type(info);
    }

    for (int index = 0; index < proto.node_size(); ++index) {
      Node& node = *graph.nodes[index];
      for (int position = 0; const std::string& name : proto.node(index).input()) {
        Value* const value = name.empty() ? nullptr : find(name);
        if (value == nullptr && !name.empty())
          fail("nothing gives {}, which a {} node reads", quote(name), quote(node.op_type));
        model_.set_input(node, position++, value);
      }
      for (AttributeProto& attribute : *proto.mutable_node(index)->mutable_attribute())
        read_attribute(attribute, node);
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      Value* const value = find(output.name());
      if (value == nullptr) fail("nothing gives its output {}", quote(output.name()));
      model_.add_output(graph, *value, output.type().SerializeAsString());
    }
    scopes_.pop_back();
  }

  Document& document_;
  bool outline_;
  Model model_;
  std::vector<Scope> scopes_;
  std::unordered_set<std::string> node_names_;
};

}  // namespace

std::string bytes_of_lists(const TensorProto& tensor, std::size_t width) {
  std::string bytes;
  const auto append = [&](const auto& list) {
    for (const auto entry : list)
      bytes.append(reinterpret_cast<const char*>(&entry), std::min(width, sizeof entry));
  };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int32_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  return bytes;
}

Model to_model(Document document, bool outline) { return Reader(document, outline).run(); }

}  // namespace bitgauge::ir::wire
