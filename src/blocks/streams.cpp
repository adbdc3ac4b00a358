#include "blocks/streams.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "blocks/segment.h"

#include "core/parallel.h"
#include "ir/files.h"
#include "runtime/session.h"

namespace bitgauge::blocks {
namespace {

using ir::Node;
using ir::Value;

/// For each thread, between two calls of `poll`.
constexpr std::size_t runs_at_once = 16;

/// A value that is not a tensor of numbers is needed beyond a stop.
struct NotHeld : std::exception {};

const Pair& held(const Run& run, const Value& value) {
  const auto found = run.find(&value);
  if (found == run.end()) throw NotHeld();
  return found->second;
}

int first_position(const Node& node) {
  int first = node.position;
  for (const ir::Graph* graph : node.subgraphs()) {
    if (!graph->nodes.empty()) first = std::min(first, first_position(*graph->nodes.front()));
  }
  return first;
}

}  // namespace

Streams::Streams(const ir::Model& model, Stops stops, Shelf& shelf, const Executor& executor)
    : model_(model), stops_(std::move(stops)), shelf_(shelf), executor_(executor) {
  std::erase_if(stops_, [&](const auto& stop) {
    std::vector<const Node*> owners;
    for (const Node* owner = stop.first->graph->owner; owner != nullptr; owner = owner->graph->owner)
      owners.push_back(owner);
    if (!std::ranges::all_of(owners, [](const Node* owner) { return owner->is("If"); })) return true;
    for (const Node* owner : owners) entered_[owner] = first_position(*owner);
    return false;
  });
  find_last_uses();
}

// A node comes just after those of the graphs that it holds.
void Streams::find_last_uses() {
  std::unordered_set<const ir::Graph*> run_whole;
  const std::vector<Node*> nodes = model_.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const auto need = [&](const Value* value) { last_uses_.try_emplace(value, node->position); };
    const auto is_used = [&](const Value* value) { return value != nullptr && last_uses_.contains(value); };
    if (const auto stop = stops_.find(node); stop != stops_.end()) std::ranges::for_each(stop->second, need);
    const bool is_entered = entered_.contains(node);
    if (!is_entered && !run_whole.contains(node->graph) && std::ranges::none_of(node->outputs, is_used))
      continue;
    std::ranges::for_each(node->inputs, need);
    for (const ir::Graph* graph : node->subgraphs()) {
      if (!is_entered) run_whole.insert(graph);
      for (int index = 0; index < std::ssize(graph->outputs); ++index) {
        if (!is_entered || is_used(node->output(index))) need(graph->outputs[index].value);
      }
    }
  }
}

bool Streams::is_needed(const Value* value, int position) const {
  const auto found = last_uses_.find(value);
  return value != nullptr && found != last_uses_.end() && found->second >= position;
}

void Streams::replace(const Value& constant, std::function<ir::Constant()> weight) {
  replaced_[constant.name] = std::move(weight);
}

void Streams::walk(std::span<Run> runs, Visit visit, std::function<void()> poll) {
  visit_ = std::move(visit);
  poll_ = std::move(poll);
  std::vector<Run*> all(runs.size());
  std::ranges::transform(runs, all.begin(), [](Run& run) { return &run; });
  try {
    walk(model_.main(), all);
  } catch (const NotHeld&) {
    stops_.clear();
  }
}

void Streams::walk(const ir::Graph& graph, std::span<Run* const> runs) {
  if (runs.empty()) return;
  std::vector<const Node*> waiting;
  for (const Node* node : graph.nodes) {
    if (const auto inside = entered_.find(node); inside != entered_.end()) {
      advance(waiting, inside->second, runs);
      branch(*node, runs);
      continue;
    }
    if (stops_.contains(node)) {
      advance(waiting, node->position, runs);
      visit_(*node, runs);
    }
    waiting.push_back(node);
  }
  if (graph.owner != nullptr) advance(waiting, graph.owner->position, runs);
}

// Both streams go the way that the float one takes.
void Streams::branch(const Node& choice, std::span<Run* const> runs) {
  std::map<const ir::Graph*, std::vector<Run*>> takers;
  for (Run* run : runs) {
    const Value& condition = *choice.input(0);
    const bool is_true = condition.constant ? condition.constant->integers().at(0) != 0
                                            : *(*held(*run, condition).exact)()->view().as<bool>();
    takers[*choice.find<ir::Graph*>(is_true ? "then_branch" : "else_branch")].push_back(run);
  }
  for (const ir::Graph* graph : choice.subgraphs()) {
    walk(*graph, takers[graph]);
    for (Run* run : takers[graph]) {
      for (int index = 0; index < std::ssize(choice.outputs); ++index) {
        if (is_needed(choice.output(index), choice.position + 1))
          (*run)[choice.output(index)] = held(*run, *graph->outputs[index].value);
      }
    }
  }
}

// A session has one thread, since more can change the last bit of a sum. The runs share the cores instead.
void Streams::advance(std::vector<const Node*>& nodes, int position, std::span<Run* const> runs) {
  std::vector<const Value*> wanted;
  for (const Node* node : nodes)
    std::ranges::copy_if(node->outputs, std::back_inserter(wanted),
                         [&](const Value* value) { return is_needed(value, position); });
  if (wanted.empty()) return nodes.clear();
  Segment segment(model_, std::exchange(nodes, {}), wanted, [&](const Value& value) {
    return ir::onnx_type_of((*held(*runs[0], value).exact)()->dtype());
  });
  const runtime::Session exact(segment.model, {.threads = 1}, name_of(model_));
  bool is_changed = false;
  for (Value* value : segment.model.values()) {
    const auto found = replaced_.find(value->name);
    if (found != replaced_.end()) value->constant = found->second();
    is_changed |= found != replaced_.end();
  }
  std::optional<runtime::Session> changed;
  if (is_changed) changed.emplace(segment.model, runtime::SessionOptions{.threads = 1}, name_of(model_));
  segment.model = {};

  const auto compute = [&](const runtime::Session& session, const Run& run, Shelf::Item Pair::* stream) {
    std::vector<std::shared_ptr<const Tensor>> tensors;
    std::vector<TensorView> views;
    views.reserve(segment.inputs.size());
    for (const Value* input : segment.inputs)
      views.push_back(tensors.emplace_back((*(held(run, *input).*stream))())->view());
    std::vector<Shelf::Item> items;
    for (Tensor& output : session.run(views).outputs) items.push_back(shelf_.put(std::move(output)));
    return items;
  };
  const auto advance_one = [&](Run& run) {
    const auto has_parted = [&](const Value* input) {
      return held(run, *input).exact != held(run, *input).rounded;
    };
    const std::vector<Shelf::Item> theirs = compute(exact, run, &Pair::exact);
    const std::vector<Shelf::Item> ours = changed || std::ranges::any_of(segment.inputs, has_parted)
                                              ? compute(changed ? *changed : exact, run, &Pair::rounded)
                                              : theirs;
    std::erase_if(run, [&](const auto& entry) { return !is_needed(entry.first, position); });
    for (std::size_t index = 0; index < theirs.size(); ++index)
      run[model_.find(exact.output_names()[index])] = {theirs[index], ours[index]};
  };
  while (!runs.empty()) {
    const auto some = runs.first(std::min(runs.size(), runs_at_once * executor_.concurrency()));
    parallel_for(executor_, std::ssize(some), [&](std::int64_t index) { advance_one(*some[index]); });
    runs = runs.subspan(some.size());
    poll_();
  }
}

}  // namespace bitgauge::blocks
