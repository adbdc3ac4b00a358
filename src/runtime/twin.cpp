#include "runtime/twin.h"

#include <unordered_map>
#include <utility>

#include "ir/graph_copier.h"
#include "runtime/session.h"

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
class Merger final : public ir::GraphCopier {
 public:
  explicit Merger(ir::Model& twin) : GraphCopier(twin) {
    for (Node* node : twin.nodes()) hosts_[node->name] = node;
  }

  void merge(const Graph& from) {
    share_inputs(from, target_.main(), from.inputs.size());
    copy_nodes(from, target_.main());
    for (const Graph::Port& output : from.outputs) {
      if (output.value->producer != nullptr) target_.add_output(target_.main(), *copy_of(output.value));
    }
  }

 private:
  void share_inputs(const Graph& from, const Graph& into, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index)
      values_[from.inputs[index].value] = into.inputs[index].value;
  }

  Value& make_value(const Value& value) override {
    return target_.add_value(nullptr, target_.unique_name("rounded " + value.name), value.type);
  }

  void place(const Node& node, Graph& into) override {
    const auto host = hosts_.find(node.name);
    if (node.is_any({"If", "Loop", "Scan"}) && host != hosts_.end() && host->second->graph == &into) {
      join(node, *host->second);
    } else {
      copy_attributes(node, begin_copy(node, into));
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
      target_.set_input(host, index++, input);
    for (int index = 0;
         Value* output : interleave(std::exchange(host.outputs, {}), copies_of(node.outputs), 0, carried))
      target_.set_output(host, index++, output);
  }

  std::unordered_map<std::string, Node*> hosts_;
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
