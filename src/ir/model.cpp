#include "ir/model.h"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "core/fail.h"

namespace bitgauge::ir {
namespace {

void collect(const Graph& graph, std::vector<Node*>& nodes) {
  for (Node* node : graph.nodes) {
    if (node->graph != &graph) continue;
    for (const Graph* nested : node->subgraphs()) collect(*nested, nodes);
    nodes.push_back(node);
  }
}

/// Copies objects, and then points the copies at each other.
class Copier {
 public:
  explicit Copier(std::size_t objects) : copies_(objects, &memory_) {}

  template <class T>
  void copy(const std::vector<std::unique_ptr<T>>& from, std::vector<std::unique_ptr<T>>& to) {
    for (const auto& each : from) copies_[each.get()] = to.emplace_back(std::make_unique<T>(*each)).get();
  }

  template <class T>
  void redirect(T*& pointer) const {
    if (pointer != nullptr) pointer = static_cast<T*>(copies_.at(pointer));
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const void*, void*> copies_;
};

}  // namespace

Model::Model() { graphs_.push_back(std::make_unique<Graph>()); }

Model::Model(const Model& other) : header(other.header), names_(other.names_) {
  Copier copier(other.nodes_.size() + other.values_.size());
  copier.copy(other.graphs_, graphs_);
  copier.copy(other.nodes_, nodes_);
  copier.copy(other.values_, values_);
  for (const auto& graph : graphs_) {
    copier.redirect(graph->owner);
    for (Node*& node : graph->nodes) copier.redirect(node);
    for (Graph::Port& port : graph->inputs) copier.redirect(port.value);
    for (Graph::Port& port : graph->outputs) copier.redirect(port.value);
  }
  for (const auto& node : nodes_) {
    copier.redirect(node->graph);
    for (Value*& value : node->inputs) copier.redirect(value);
    for (Value*& value : node->outputs) copier.redirect(value);
    for (Attribute& attribute : node->attributes) {
      if (Graph** nested = std::get_if<Graph*>(&attribute.content)) copier.redirect(*nested);
    }
  }
  for (const auto& value : values_) {
    copier.redirect(value->graph);
    copier.redirect(value->home);
    copier.redirect(value->producer);
    for (Use& use : value->uses) copier.redirect(use.node);
  }
  for (auto& [text, name] : names_) copier.redirect(name.value);
}

std::vector<Graph*> Model::graphs() const {
  std::vector<Graph*> graphs;
  for (const auto& graph : graphs_) {
    if (main().encloses(graph.get())) graphs.push_back(graph.get());
  }
  return graphs;
}

std::vector<Node*> Model::nodes() const {
  std::vector<Node*> nodes;
  collect(main(), nodes);
  return nodes;
}

std::vector<Value*> Model::values() const {
  std::vector<Value*> values(values_.size());
  std::ranges::transform(values_, values.begin(), &std::unique_ptr<Value>::get);
  return values;
}

Value* Model::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : found->second.value;
}

int Model::opset() const {
  const auto found = header.opsets.find("");
  return found == header.opsets.end() ? 0 : static_cast<int>(found->second);
}

std::string Model::unique_name(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.try_emplace(name).second) name = fmt::format("{}_{}", wanted, ++names_[wanted].number);
  return name;
}

void Model::rename(Value& value, const std::string& name) {
  names_[std::exchange(value.name, name)].value = nullptr;
  names_[name].value = &value;
}

Value& Model::add_value(Graph* graph, const std::string& name, int type) {
  Value& value =
      *values_.emplace_back(std::make_unique<Value>(Value{.name = name, .type = type, .graph = graph}));
  names_[name].value = &value;
  return value;
}

Value& Model::add_constant(const std::string& wanted_name, Constant constant) {
  Value& value = add_value(nullptr, unique_name(wanted_name), constant.type);
  value.constant = std::move(constant);
  return value;
}

Node& Model::add_unnamed_node(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs,
                              const std::vector<Value*>& outputs) {
  Node& node = *nodes_.emplace_back(std::make_unique<Node>(Node{.op_type = op_type, .graph = &graph}));
  graph.nodes.push_back(&node);
  for (int index = 0; Value* input : inputs) set_input(node, index++, input);
  for (int index = 0; Value* output : outputs) set_output(node, index++, output);
  return node;
}

Node& Model::add_node(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs,
                      Value& output) {
  Node& node = add_unnamed_node(graph, op_type, inputs, {&output});
  node.name = unique_name(fmt::format("{}_{}", output.name, op_type));
  return node;
}

Value& Model::add(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs,
                  const std::string& wanted_name, std::vector<Attribute> attributes) {
  Value& output = add_value(&graph, unique_name(wanted_name));
  add_node(graph, op_type, inputs, output).attributes = std::move(attributes);
  return output;
}

Graph& Model::add_graph(Node& owner, const std::string& attribute) {
  Graph& graph = *graphs_.emplace_back(std::make_unique<Graph>(Graph{.name = attribute, .owner = &owner}));
  owner.set(attribute, &graph);
  return graph;
}

void Model::add_output(Graph& graph, Value& value, std::string declared) {
  graph.outputs.push_back({&value, std::move(declared)});
  value.is_output = true;
}

void Model::set_input(Node& node, int index, Value* value) {
  if (std::ssize(node.inputs) <= index) node.inputs.resize(index + 1);
  if (Value* const earlier = std::exchange(node.inputs[index], value))
    std::erase(earlier->uses, Use{&node, index});
  if (value != nullptr) value->uses.push_back({&node, index});
}

void Model::set_output(Node& node, int index, Value* value) {
  if (std::ssize(node.outputs) <= index) node.outputs.resize(index + 1);
  if (Value* const earlier = std::exchange(node.outputs[index], value)) earlier->producer = nullptr;
  if (value == nullptr) return;
  value->producer = &node;
  value->graph = node.graph;
}

void Model::become(Node& node, const std::string& op_type, const std::vector<Value*>& inputs) {
  for (int index = 0; index < std::ssize(node.inputs); ++index) set_input(node, index, nullptr);
  node.inputs.clear();
  node.attributes.clear();
  node.domain.clear();
  node.op_type = op_type;
  for (int index = 0; Value* input : inputs) set_input(node, index++, input);
}

void Model::replace_uses(Value& from, Value& to) {
  for (const Use& use : std::exchange(from.uses, {})) {
    use.node->inputs[use.input] = &to;
    to.uses.push_back(use);
  }
}

Value& Model::detach(Value& value, const std::string& wanted_name) {
  Node& node = *value.producer;
  Value& inner = add_value(node.graph, unique_name(wanted_name), value.type);
  set_output(node, std::ranges::find(node.outputs, &value) - node.outputs.begin(), &inner);
  return inner;
}

void Model::remove(Node& node) {
  become(node, node.op_type, {});
  for (int index = 0; index < std::ssize(node.outputs); ++index) set_output(node, index, nullptr);
  node.graph = nullptr;
}

void Model::absorb(Value& value, Node& second) {
  Node& first = *value.producer;
  Value* const result = second.output();
  remove(second);
  set_output(first, std::ranges::find(first.outputs, &value) - first.outputs.begin(), result);
}

void Model::replace_with_constant(Node& node, Constant constant) {
  Value& value = *node.output();
  remove(node);
  value.home = std::exchange(value.graph, nullptr);
  value.type = constant.type;
  value.constant = std::move(constant);
}

}  // namespace bitgauge::ir
