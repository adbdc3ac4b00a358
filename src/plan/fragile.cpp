#include "plan/fragile.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "ir/operators.h"
#include "ir/pattern.h"
#include "plan/activations.h"
#include "plan/constants.h"

namespace bitgauge::plan {
namespace {

using ir::Node;
using ir::Trait;
using ir::Value;
using Nodes = std::vector<Node*>;
using Reasons = std::vector<std::string_view>;

bool is_softmax(const Node& node) { return node.is_any({"Softmax", "LogSoftmax"}); }

bool multiplies_activations(const Node& node) {
  return node.is("MatMul") && !node.input(0)->constant && !node.input(1)->constant;
}

/// A mask of -10,000 or of -3.4e38 would set the scale of the scores that it is added to, and a Softmax
/// makes a factor of every error in them.
void mark_scores(const Nodes& nodes, Reasons& reasons) {
  std::vector<bool> leads_in(nodes.size());
  for (const Node* node : std::views::reverse(nodes)) {
    std::string_view& reason = reasons[node->position];
    if (!is_softmax(*node)) {
      if (!leads_in[node->position]) continue;
      if (multiplies_activations(*node)) reason = "it is part of attention";
      // Their kernels would round what they give. Those of Gemm and MatMul give float.
      if (node->is_any({"Conv", "AveragePool", "GlobalAveragePool", "Gather"}))
        reason = "it gives the input of a Softmax";
      if (!has(*node, Trait::rearranges)) {
        if (!node->is_any({"Add", "Sub", "Mul", "Div", "Where", "Concat", "Max", "Min", "Clip", "Tanh"}))
          continue;
        reason = "it masks or scales the input of a Softmax";
      }
    }
    // Scores go nowhere else, and a mask only to other scores. A residual sum does, and what lies before it
    // is the network's trunk.
    const auto other_use = [&](const ir::Use& use) {
      return use.node != node && !(leads_in[use.node->position] && use.node->is("Add")) &&
             !use.node->is_any({"Shape", "ReduceMax"});
    };
    for (const Value* input : node->inputs) {
      if (input != nullptr && input->producer != nullptr && std::ranges::none_of(input->uses, other_use))
        leads_in[input->producer->position] = true;
    }
  }
}

/// Most weights of a long sequence are under 1/510, and would round to nothing.
void mark_weighted_sums(const Nodes& nodes, Reasons& reasons) {
  std::vector<bool> gives_weights(nodes.size());
  for (const Node* node : nodes) {
    const bool reads_weights = std::ranges::any_of(node->inputs, [&](const Value* input) {
      return input != nullptr && input->producer != nullptr && gives_weights[input->producer->position];
    });
    gives_weights[node->position] =
        node->is("Softmax") ||
        (reads_weights && (has(*node, Trait::rearranges) || node->is_any({"Where", "Mul"})));
    if (reads_weights && multiplies_activations(*node)) reasons[node->position] = "it is part of attention";
  }
}

/// The sum before a layer normalisation has channels hundreds of times as large as the rest.
void mark_normalisation(const Nodes& nodes, Reasons& reasons) {
  using namespace ir::pattern;
  for (const Node* node : nodes) {
    if (has(*node, Trait::normalises)) reasons[node->position] = "it normalises";
    const Node* sum = node->parent(0);
    if (sum == nullptr || !sum->is("Add")) continue;
    // Older operator sets spell it out, beginning with x - mean(x) or with x squared.
    const bool centres = matches(node->output(), op({"Sub"}, {any(), op({"ReduceMean"})}));
    const bool squares = node->is("Pow") && node->input(1)->scalar() == 2.0F;
    if (centres || squares || node->is_any({"LayerNormalization", "RMSNormalization"}))
      reasons[sum->position] = "its sum is normalised";
  }
}

/// Where a tensor comes from, if only decoding stands between it and layers.
struct Origin {
  std::set<int> layers;
  /// Whether it passed a Sigmoid, an Exp, a Softmax or non-maximum suppression.
  bool decoded = false;
  /// Whether parts were joined after that, as boxes and scores are.
  bool joined = false;

  void merge(const Origin& other) {
    layers.insert(other.layers.begin(), other.layers.end());
    decoded |= other.decoded;
    joined |= other.joined;
  }
};

/// Whether what a graph gives is what the model gives: it is the main one, or a branch at the model's end.
bool ends_model(const ir::Graph& graph) {
  const Node* owner = graph.owner;
  const auto is_output = [](const Value* value) { return value != nullptr && value->is_output; };
  return owner == nullptr ||
         (owner->is("If") && std::ranges::any_of(owner->outputs, is_output) && ends_model(*owner->graph));
}

/// The last layers of a detector give boxes and scores, and one step of a scale would move a box or flip a
/// score. Branches are alternatives, so each is judged alone.
void mark_heads(const Nodes& nodes, Reasons& reasons) {
  std::unordered_map<const Value*, Origin> origins;
  std::map<const ir::Graph*, Origin> outputs;
  for (const Node* node : nodes) {
    Origin origin;
    bool residual = false;
    for (const Value* input : node->inputs) {
      const auto found = origins.find(input);
      if (found == origins.end()) continue;
      residual |= node->is("Add") && !origin.layers.empty() && origin.layers != found->second.layers;
      origin.merge(found->second);
    }
    const bool decodes = is_softmax(*node) || node->is_any({"Sigmoid", "Exp", "NonMaxSuppression"});
    if (node->is_any({"Conv", "Gemm", "MatMul"}) && node->input(1)->constant) {
      // A layer that reads a Softmax takes the mean of a distribution over distances, and is still decoding.
      if (node->parent(0) == nullptr || !node->parent(0)->is("Softmax")) origin = {};
      origin.layers.insert(node->position);
    } else if (residual || self_gated(*node) != nullptr || origin.layers.size() > constants::most_heads ||
               !(decodes || has(*node, Trait::rearranges) ||
                 node->is_any({"Add", "Sub", "Mul", "Div", "Pow", "Clip", "Concat", "Gather",
                               "GatherElements", "GatherND", "ScatterND", "TopK", "ReduceMax", "Where",
                               "Tile"}))) {
      continue;
    }
    if (origin.layers.empty()) continue;
    origin.joined |= origin.decoded && node->is_any({"Concat", "ScatterND", "NonMaxSuppression"});
    origin.decoded |= decodes;
    for (const Value* output : node->outputs) {
      if (output == nullptr) continue;
      if (output->is_output) outputs[node->graph].merge(origin);
      origins[output] = origin;
    }
  }
  for (const auto& [graph, origin] : outputs) {
    if (!origin.decoded || (origin.layers.size() < 2 && !origin.joined) || !ends_model(*graph)) continue;
    for (const int layer : origin.layers) reasons[layer] = "it is the head of a detector";
  }
}

}  // namespace

Reasons find_fragile_nodes(const Nodes& nodes) {
  Reasons reasons(nodes.size());
  for (const auto mark : {mark_scores, mark_weighted_sums, mark_normalisation, mark_heads})
    mark(nodes, reasons);
  return reasons;
}

}  // namespace bitgauge::plan
