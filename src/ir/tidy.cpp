#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "ir/model.h"

namespace bitgauge::ir {
namespace {

/// What the sort knows of one node.
struct Visit {
  enum class State : std::uint8_t { unwanted, needed, placing_parents, placed };

  State state = State::unwanted;
  /// The nodes of its own graph that must come before it.
  std::vector<Node*> parents;
};
using State = Visit::State;
/// By the position of the node.
using Visits = std::vector<Visit>;

void find_needed(const Graph& main, Visits& visits) {
  std::vector<Node*> pending;
  // What a nested graph reads from outside is needed by the node that holds it there.
  const auto need = [&](const Value* value, Node* reader) {
    if (value == nullptr || value->producer == nullptr) return;
    while (reader != nullptr && reader->graph != value->graph) reader = reader->graph->owner;
    if (reader != nullptr) visits[reader->position].parents.push_back(value->producer);
    if (std::exchange(visits[value->producer->position].state, State::needed) == State::unwanted)
      pending.push_back(value->producer);
  };
  for (const Graph::Port& output : main.outputs) need(output.value, nullptr);
  while (!pending.empty()) {
    Node* const node = pending.back();
    pending.pop_back();
    for (const Value* input : node->inputs) need(input, node);
    for (const Graph* nested : node->subgraphs()) {
      for (const Graph::Port& output : nested->outputs) need(output.value, nullptr);
    }
  }
}

/// Each needed node after its parents, and otherwise in the order that they had.
std::vector<Node*> in_order(const Graph& graph, Visits& visits) {
  std::vector<Node*> order;
  std::vector<Node*> pending;
  for (Node* start : graph.nodes) {
    if (start->graph == &graph && visits[start->position].state == State::needed) pending.push_back(start);
    while (!pending.empty()) {
      Node* const node = pending.back();
      auto& [state, parents] = visits[node->position];
      if (state != State::needed) {
        if (std::exchange(state, State::placed) != State::placed) order.push_back(node);
        pending.pop_back();
        continue;
      }
      state = State::placing_parents;
      for (Node* parent : parents) {
        if (visits[parent->position].state == State::placing_parents)
          fail("node {} depends on itself", quote(parent->name));
        pending.push_back(parent);
      }
    }
  }
  return order;
}

}  // namespace

void Model::tidy() {
  // Runtimes want a nested graph to compute its outputs itself.
  for (Graph* graph : graphs()) {
    for (Graph::Port& output : graph->outputs) {
      if (graph->owner == nullptr || output.value->graph == graph) continue;
      const int type = output.value->type;
      output.value = &add(*graph, "Identity", {output.value}, output.value->name + "_inside");
      output.value->type = type;
    }
  }
  for (int position = 0; const auto& node : nodes_) node->position = position++;
  Visits visits(nodes_.size());
  find_needed(main(), visits);
  for (const auto& graph : graphs_) graph->nodes = in_order(*graph, visits);
  const auto is_dead = [&](const Node* node) {
    return node != nullptr && visits[node->position].state == State::unwanted;
  };

  for (const auto& value : values_) {
    if (value->home != nullptr && is_dead(value->home->owner)) value->home = nullptr;
  }
  std::erase_if(graphs_, [&](const auto& graph) { return is_dead(graph->owner); });
  std::unordered_set<const Value*> inputs;
  for (const auto& value : values_) value->is_output = false;
  for (const auto& graph : graphs_) {
    for (const Graph::Port& input : graph->inputs) inputs.insert(input.value);
    for (const Graph::Port& output : graph->outputs) output.value->is_output = true;
  }
  std::erase_if(values_, [&](const auto& value) {
    std::erase_if(value->uses, [&](const Use& use) { return is_dead(use.node); });
    const bool given = value->producer != nullptr && !is_dead(value->producer);
    const bool unwanted = !given && value->uses.empty() && !value->is_output && !inputs.contains(value.get());
    if (unwanted) names_[value->name].value = nullptr;
    return unwanted;
  });
  std::erase_if(nodes_, [&](const auto& node) { return is_dead(node.get()); });
  for (int position = 0; Node* node : nodes()) node->position = position++;
}

}  // namespace bitgauge::ir
