#include "ir/graph_copier.h"

namespace bitgauge::ir {

Value* GraphCopier::copy_of(const Value* value) {
  if (value == nullptr) return nullptr;
  Value*& copy = values_[value];
  if (copy == nullptr) {
    copy = &make_value(*value);
    copy->constant = value->constant;
  }
  return copy;
}

std::vector<Value*> GraphCopier::copies_of(std::vector<Value*> values) {
  for (Value*& value : values) value = copy_of(value);
  return values;
}

std::vector<Graph::Port> GraphCopier::copies_of(std::vector<Graph::Port> ports, Graph& into) {
  for (Graph::Port& port : ports) {
    port.value = copy_of(port.value);
    if (port.value->graph == nullptr && !port.value->constant) port.value->graph = &into;
  }
  return ports;
}

void GraphCopier::copy_nodes(const Graph& from, Graph& into) {
  for (const Node* node : from.nodes) place(*node, into);
}

Node& GraphCopier::begin_copy(const Node& node, Graph& into) {
  const std::vector<Value*> inputs = copies_of(node.inputs);
  Node& copy = target_.add_unnamed_node(into, node.op_type, inputs, copies_of(node.outputs));
  copy.domain = node.domain;
  return copy;
}

void GraphCopier::copy_attributes(const Node& node, Node& copy) {
  for (const auto& [name, content] : node.attributes) {
    Graph* const* from = std::get_if<Graph*>(&content);
    if (from == nullptr) {
      copy.set(name, content);
      continue;
    }
    Graph& nested = *(graphs_[*from] = &target_.add_graph(copy, name));
    nested.name = (*from)->name;
    nested.inputs = copies_of((*from)->inputs, nested);
    copy_nodes(**from, nested);
    nested.outputs = copies_of((*from)->outputs, nested);
  }
}

}  // namespace bitgauge::ir
