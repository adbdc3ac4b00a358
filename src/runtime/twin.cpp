#include "runtime/twin.h"
#include "runtime/session.h"

#include <unordered_map>
#include <utility>

namespace bitgauge::runtime {
namespace {

using ir::Graph;
using ir::Node;
using ir::Value;

/// Both lists are: `shared` entries, `carried` ones that go round a loop, and the rest.
template <class T>
std::vector<T> interleave(std::vector<T> ours, const std::vector<T>& theirs, std::size_t shared,
                          std::size_t carried) {
  const auto middle = theirs.begin() + shared + carried;
  ours.insert(ours.begin() + shared + carried, theirs.begin() + shared, middle);
  ours.insert(ours.end(), middle, theirs.end());
  return ours;
}

/// Copies the nodes of the rounded model into the exact one.
class Merger {
 public:
  explicit Merger(ir::Model& twin) : twin_(twin) {
    for (Node* node : twin.nodes()) hosts_[node->name] = node;
  }

  void merge(const Graph& from) {
    share_inputs(from, twin_.main(), from.inputs.size());
    copy_nodes(from, twin_.main());
    for (const Graph::Port& output : from.outputs) {
      if (output.value->producer != nullptr) twin_.add_output(twin_.main(), *copy_of(output.value));
    }
  }

  Value* copy_of(const Value* value) {
    if (value == nullptr) return nullptr;
    Value*& copy = copies_[value];
    if (copy == nullptr) {
      copy = &twin_.add_value(nullptr, twin_.unique_name("rounded " + value->name), value->type);
      copy->constant = value->constant;
    }
    return copy;
  }

 private:
  void share_inputs(const Graph& from, const Graph& into, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index)
      copies_[from.inputs[index].value] = into.inputs[index].value;
  }

  std::vector<Value*> copies_of(std::vector<Value*> values) {
    for (Value*& value : values) value = copy_of(value);
    return values;
  }

  std::vector<Graph::Port> copies_of(std::vector<Graph::Port> ports, Graph& into) {
    for (Graph::Port& port : ports) {
      port.value = copy_of(port.value);
      if (port.value->graph == nullptr && !port.value->constant) port.value->graph = &into;
    }
    return ports;
  }

  void copy_nodes(const Graph& from, Graph& into) {
    for (const Node* node : from.nodes) {
      const auto host = hosts_.find(node->name);
      if (node->is_any({"If", "Loop", "Scan"}) && host != hosts_.end() && host->second->graph == &into) {
        join(*node, *host->second);
      } else {
        copy_node(*node, into);
      }
    }
  }

  void copy_node(const Node& node, Graph& into) {
    Node& copy = twin_.add_unnamed_node(into, node.op_type, copies_of(node.inputs), copies_of(node.outputs));
    copy.domain = node.domain;
    for (const auto& [name, content] : node.attributes) {
      Graph* const* from = std::get_if<Graph*>(&content);
      if (from == nullptr) {
        copy.set(name, content);
        continue;
      }
      Graph& nested = twin_.add_graph(copy, name);
      nested.inputs = copies_of((*from)->inputs, nested);
      copy_nodes(**from, nested);
      nested.outputs = copies_of((*from)->outputs, nested);
    }
  }

  void join(const Node& node, Node& host) {
    // A Loop begins with its count and condition, and its body gives the condition first. An If has only
    // that.
    const std::size_t shared = node.is("Loop") ? 2 : node.is("If") ? 1 : 0;
    const std::size_t carried = node.inputs.size() - shared - node.integer("num_scan_inputs", 0);
    for (const auto& [name, content] : node.attributes) {
      if (Graph* const* from = std::get_if<Graph*>(&content)) {
        Graph& into = **host.find<Graph*>(name);
        const std::size_t shared_inputs = node.is("Loop") ? 2 : 0;
        share_inputs(**from, into, shared_inputs);
        into.inputs = interleave(into.inputs, copies_of((*from)->inputs, into), shared_inputs, carried);
        copy_nodes(**from, into);
        into.outputs =
            interleave(into.outputs, copies_of((*from)->outputs, into), shared_inputs / 2, carried);
      } else if (const auto* each = std::get_if<std::vector<std::int64_t>>(&content)) {
        host.set(name, interleave(*each, *each, 0, 0));  // A Scan's axes or directions.
      } else if (name == "num_scan_inputs") {
        host.set(name, 2 * node.integer(name, 0));
      }
    }
    for (int index = 0; Value* input : interleave(host.inputs, copies_of(node.inputs), shared, carried))
      twin_.set_input(host, index++, input);
    for (int index = 0;
         Value* output : interleave(std::exchange(host.outputs, {}), copies_of(node.outputs), 0, carried))
      twin_.set_output(host, index++, output);
  }

  ir::Model& twin_;
  std::unordered_map<std::string, Node*> hosts_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace

ir::Model make_twin(ir::Model exact, const ir::Model& rounded, std::span<const std::string> tensors) {
  ir::Model twin = std::move(exact);
  twin.header.opsets.insert(rounded.header.opsets.begin(), rounded.header.opsets.end());
  twin.header.opsets[meeting_domain] = 1;
  Merger merger(twin);
  merger.merge(rounded.main());
  for (std::int64_t index = 0; index < std::ssize(tensors); ++index) {
    const std::vector sides{twin.find(tensors[index]), merger.copy_of(rounded.find(tensors[index]))};
    if (sides[0] == nullptr || sides[1] == nullptr || sides[0]->producer == nullptr ||
        sides[1]->producer == nullptr || sides[0]->graph != sides[1]->graph)
      continue;
    const std::vector arriving{&twin.detach(*sides[0], "arriving"), &twin.detach(*sides[1], "arriving")};
    Node& meeting = twin.add_unnamed_node(*arriving[0]->graph, meeting_op, arriving, sides);
    meeting.domain = meeting_domain;
    meeting.set(index_attribute, index);
  }
  twin.tidy();
  return twin;
}

}  // namespace bitgauge::runtime
