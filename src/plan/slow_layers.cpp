// Each node runs either as planned or in float, and a change between the two costs a pass over the tensors
// that are alive at that place. The cheapest way through the nodes, in their order, is found as Viterbi's is.
#include "plan/slow_layers.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "ir/channel_order.h"
#include "ir/operators.h"
#include "plan/constants.h"

namespace bitgauge::plan {
namespace {

using ir::Node;
using ir::Value;
using targets::Costs;
using targets::Step;
using Kind = Step::Kind;

/// Nanoseconds for one sample: in float, and as planned.
using Times = std::array<double, 2>;
constexpr int in_float = 0;
constexpr int as_planned = 1;

class Estimator {
 public:
  Estimator(const targets::Rescaled& rescaled, const targets::Layout& layout, const Costs& costs,
            const std::map<std::string, double>& observed)
      : layout_(layout), costs_(costs), observed_(observed), order_(rescaled.model) {
    for (const Step& step : layout.steps) {
      if (step.inputs.empty() && step.kind != Kind::dynamic) continue;
      steps_[step.node] = &step;
      for (const Node* follower : step.followers()) steps_[follower] = &step;
    }
    for (const auto& [layer, tensor] : rescaled.inputs) rescaling_.insert(tensor->producer);
    for (const auto& [layer, tensor] : rescaled.outputs) restoring_.insert(tensor->sole_reader());
  }

  const Step* step_of(const Node& node) const {
    const auto found = steps_.find(&node);
    return found != steps_.end() ? found->second : nullptr;
  }

  /// Ask about each node in order.
  Times times_of(Node& node) {
    const std::optional<ir::Layer> layer = layer_of(node, [](const Node&) { return false; });
    double size = layer ? result_size(*layer) : 0;
    for (const Value* input : node.inputs)
      size = layer || node.is("Shape") ? size : std::max(size, size_of(input));
    for (const Value* output : node.outputs) sizes_[output] = size;

    const Step* step = step_of(node);
    Times times = layer ? layer_times(*layer, step) : pass_times(node, step, size);
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const Value* input = node.input(index);
      if (input == nullptr || (step != nullptr && step->node != &node)) continue;
      const bool wants_integers = step != nullptr && std::ranges::count(step->inputs, index) > 0;
      if (wants_integers != layout_.is_integer(*input) && converted_.insert(input).second)
        times[as_planned] += costs_.conversion * size_of(input);
    }
    return times;
  }

  /// What it costs if the layers before and after this tensor differ in their arithmetic.
  double crossing(const Value& value) const {
    return order_.is_first(value.name) ? costs_.conversion * size_of(&value) : 0;
  }

 private:
  double size_of(const Value* value) const {
    if (value == nullptr) return 0;
    if (const auto found = observed_.find(value->name); found != observed_.end()) return found->second;
    const auto found = sizes_.find(value);
    return found != sizes_.end() ? found->second : 0;
  }

  double places_of(const ir::Layer& layer) const {
    double places = size_of(&layer.input()) / static_cast<double>(layer.weight.layout.inputs());
    if (const auto* strides = layer.node->find<std::vector<std::int64_t>>("strides")) {
      for (const std::int64_t stride : *strides)
        places /= static_cast<double>(std::max<std::int64_t>(stride, 1));
    }
    return places;
  }

  double result_size(const ir::Layer& layer) const {
    return places_of(layer) * static_cast<double>(layer.weight.layout.filters);
  }

  Times layer_times(const ir::Layer& layer, const Step* step) {
    const formats::FilterLayout& filters = layer.weight.layout;
    const bool is_depthwise = filters.groups > 1 && filters.span == 1;
    const double results = result_size(layer);
    const double patches = filters.taps > 1 && !is_depthwise
                               ? places_of(layer) * static_cast<double>(filters.inputs() * filters.taps)
                               : 0;
    const auto time = [&](const Costs::Layers& costs) {
      const double product = is_depthwise ? costs.depthwise_product : costs.product;
      return results * (product * static_cast<double>(filters.size()) + costs.result) + patches * costs.patch;
    };
    const double exact = time(costs_.in_float);
    if (step == nullptr) return {exact, exact + crossing(layer.input()) + crossing(*layer.node->output())};
    beside_integers_.insert(layer.node->output());
    // A range that is found in each run takes a pass of its own.
    const double rounding = step->kind == Kind::dynamic ? 2 * costs_.conversion * size_of(&layer.input()) : 0;
    const ir::Node* before = layer.node->parent(0);
    const bool has_factors = before != nullptr && rescaling_.contains(before) && before->is("Mul");
    const double factors = has_factors ? costs_.float_pass * size_of(&layer.input()) /
                                             static_cast<double>(layer.input().uses.size())
                                       : 0;
    return {exact, time(costs_.in_integers) + rounding + factors};
  }

  Times pass_times(const Node& node, const Step* step, double size) {
    const auto is_beside = [&](const Value* input) { return beside_integers_.contains(input); };
    const bool is_beside_integers = step != nullptr || std::ranges::any_of(node.inputs, is_beside);
    if (is_beside_integers) beside_integers_.insert(node.outputs.begin(), node.outputs.end());
    // A float Conv takes these into its own kernel.
    const bool is_fused =
        order_.is_first(node.output() != nullptr ? node.output()->name : "") &&
        node.is_any({"Add", "Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"});
    // The factors before a layer count for that layer. Those after one are there only if it is in integers.
    if (rescaling_.contains(&node) && node.is_any({"Min", "Mul"})) return {0, 0};
    if (restoring_.contains(&node)) return {0, costs_.float_pass * size};
    const double exact = is_fused ? 0 : costs_.float_pass * size;
    if (step == nullptr) return {exact, is_beside_integers ? costs_.float_pass * size : exact};
    if (step->kind == Kind::movement || step->kind == Kind::product || step->kind == Kind::dynamic)
      return {exact, exact};
    const int passes = step->node != &node ? 0 : node.is_any({"HardSwish", "Sigmoid"}) ? 2 : 1;
    return {exact, passes * costs_.integer_pass * size};
  }

  const targets::Layout& layout_;
  const Costs& costs_;
  const std::map<std::string, double>& observed_;
  const ir::ChannelOrder order_;
  std::unordered_map<const Node*, const Step*> steps_;
  /// The nodes that give a rescaled input, and those that undo the rescaling of an output.
  std::unordered_set<const Node*> rescaling_;
  std::unordered_set<const Node*> restoring_;
  std::unordered_map<const Value*, double> sizes_;
  std::unordered_set<const Value*> converted_;
  /// Given by an integer layer, or by other nodes than layers after one.
  std::unordered_set<const Value*> beside_integers_;
};

/// For each place before a node, and for the end: what it costs to change the arithmetic there.
std::vector<double> costs_of_changes(const ir::Model& model, const Estimator& estimator, std::size_t nodes) {
  std::vector<double> costs(nodes + 2);
  for (const Value* value : model.values()) {
    std::size_t last = value->is_output && value->graph == &model.main() ? nodes : 0;
    for (const ir::Use& use : value->uses) last = std::max<std::size_t>(last, use.node->position);
    const std::size_t first = value->producer != nullptr ? value->producer->position + 1 : 0;
    if (value->constant || last < first) continue;
    costs[first] += estimator.crossing(*value);
    costs[last + 1] -= estimator.crossing(*value);
  }
  std::partial_sum(costs.begin(), costs.end(), costs.begin());
  return costs;
}

}  // namespace

std::set<std::string> find_slow_layers(const targets::Rescaled& rescaled, const targets::Layout& layout,
                                       const std::map<std::string, double>& sizes) {
  const std::optional<Costs>& costs = layout.target().abilities().costs;
  // Training with fake quantization has decided what is rounded.
  const auto is_trained = [](const auto& entry) {
    return entry.second.value->learned_activation.has_value();
  };
  if (!costs || std::ranges::any_of(layout.tensors, is_trained)) return {};

  const std::vector<Node*> nodes = rescaled.model.nodes();
  Estimator estimator(rescaled, layout, *costs, sizes);
  std::vector<Times> times;
  times.reserve(nodes.size());
  for (Node* node : nodes) times.push_back(estimator.times_of(*node));
  const std::vector<double> changes = costs_of_changes(rescaled.model, estimator, nodes.size());

  // The least time up to each node in each state, and whether that way changes its state just before the
  // node.
  Times least{0, changes[0]};
  std::vector<std::array<bool, 2>> has_changed(nodes.size());
  double unchanged = changes[0] + changes[nodes.size()];
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    const Times before = least;
    // The nodes after a layer share its fate: only a float kernel takes them in.
    const bool is_layer = !weight_inputs(*nodes[at]).empty();
    for (const int state : {in_float, as_planned}) {
      has_changed[at][state] = is_layer && before[1 - state] + changes[at] < before[state];
      least[state] =
          (has_changed[at][state] ? before[1 - state] + changes[at] : before[state]) + times[at][state];
    }
    unchanged += times[at][as_planned];
  }
  least[as_planned] += changes[nodes.size()];
  int state = least[in_float] < least[as_planned] ? in_float : as_planned;
  if (unchanged - least[state] < constants::least_saved_nanoseconds) return {};

  std::set<std::string> slow;
  for (std::size_t at = nodes.size(); at-- > 0; state ^= has_changed[at][state]) {
    const Step* step = estimator.step_of(*nodes[at]);
    if (state == in_float && step != nullptr && step->layer && step->node == nodes[at])
      slow.insert(nodes[at]->name);
  }
  return slow;
}

}  // namespace bitgauge::plan
