#include "graph/structure.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/activations.h"
#include "graph/rules.h"

namespace bitgauge::graph {
namespace {

using Reasons = std::vector<std::string_view>;

bool is_any(const onnx::NodeProto& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::any_of(op_types, [&](std::string_view op_type) { return is(node, op_type); });
}

bool is_softmax(const onnx::NodeProto& node) { return is_any(node, {"Softmax", "LogSoftmax"}); }

bool only_rearranges(const onnx::NodeProto& node) {
  return (moves_values(node) && !is_any(node, {"Relu", "MaxPool"})) || is_any(node, {"Cast", "Expand"});
}

bool multiplies_activations(const Editor& editor, const onnx::NodeProto& node) {
  return is(node, "MatMul") && editor.initializer(node.input(0)) == nullptr &&
         editor.initializer(node.input(1)) == nullptr;
}

/// A mask of -10,000 or of -3.4e38 would set the scale of the scores that it is added to, and a Softmax
/// makes a factor of every error in them.
void mark_scores(const Editor& editor, Reasons& reasons) {
  std::vector<bool> leads_in(editor.node_count());
  for (int index = editor.node_count() - 1; index >= 0; --index) {
    const onnx::NodeProto& node = editor.node(index);
    if (leads_in[index] && !is_softmax(node)) {
      if (multiplies_activations(editor, node)) reasons[index] = "it is part of attention";
      // Their kernels would round what they give. Those of Gemm and MatMul give float.
      if (is_any(node, {"Conv", "AveragePool", "GlobalAveragePool"}))
        reasons[index] = "it gives the input of a Softmax";
      if (is(node, "Gather")) reasons[index] = "it gives the input of a Softmax";
      if (!only_rearranges(node) &&
          !is_any(node, {"Add", "Sub", "Mul", "Div", "Where", "Concat", "Max", "Min", "Clip", "Tanh"}))
        continue;
      if (!only_rearranges(node)) reasons[index] = "it masks or scales the input of a Softmax";
    } else if (!is_softmax(node)) {
      continue;
    }
    for (const std::string& input : node.input()) {
      // Scores go nowhere else, and a mask only to other scores. A residual sum does, and what lies before it
      // is the network's trunk.
      const int parent = editor.producer(input);
      const auto other_use = [&](int reader) {
        return reader != index && !(leads_in[reader] && is(editor.node(reader), "Add")) &&
               !is_any(editor.node(reader), {"Shape", "ReduceMax"});
      };
      if (parent >= 0 && std::ranges::none_of(editor.consumers(input), other_use)) leads_in[parent] = true;
    }
  }
}

/// Most weights of a long sequence are under 1/510, and would round to nothing.
void mark_weighted_sums(const Editor& editor, Reasons& reasons) {
  std::vector<bool> gives_weights(editor.node_count());
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    const bool reads_weights = std::ranges::any_of(node.input(), [&](const std::string& input) {
      return editor.producer(input) >= 0 && gives_weights[editor.producer(input)];
    });
    gives_weights[index] =
        is(node, "Softmax") || (reads_weights && (only_rearranges(node) || is_any(node, {"Where", "Mul"})));
    if (reads_weights && multiplies_activations(editor, node)) reasons[index] = "it is part of attention";
  }
}

/// The sum before a layer normalisation has channels hundreds of times as large as the rest.
void mark_normalisation(const Editor& editor, Reasons& reasons) {
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    const bool by_layer = is_any(node, {"LayerNormalization", "RMSNormalization"});
    if (by_layer || is_any(node, {"InstanceNormalization", "GroupNormalization", "LpNormalization"}))
      reasons[index] = "it normalises";
    // Older operator sets spell it out, beginning with x - mean(x) or with x squared.
    const int second = editor.producer(input_of(node, 1));
    const bool centres = is(node, "Sub") && second >= 0 && is(editor.node(second), "ReduceMean");
    const bool squares = is(node, "Pow") && editor.scalar(node.input(1)) == 2.0F;
    const int parent = editor.producer(input_of(node, 0));
    if ((by_layer || centres || squares) && parent >= 0 && is(editor.node(parent), "Add"))
      reasons[parent] = "its sum is normalised";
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

/// The last layers of a detector give boxes and scores, and one step of a scale would move a box or flip a
/// score.
void mark_heads(const Editor& editor, Reasons& reasons) {
  constexpr std::size_t most_heads = 64;
  std::unordered_map<std::string, Origin> origins;
  Origin outputs;
  for (int index = 0; index < editor.node_count(); ++index) {
    const onnx::NodeProto& node = editor.node(index);
    Origin origin;
    bool residual = false;
    for (const std::string& input : node.input()) {
      const auto found = origins.find(input);
      if (found == origins.end()) continue;
      residual |= is(node, "Add") && !origin.layers.empty() && origin.layers != found->second.layers;
      origin.merge(found->second);
    }
    const bool decodes = is_softmax(node) || is_any(node, {"Sigmoid", "Exp", "NonMaxSuppression"});
    if (is_any(node, {"Conv", "Gemm", "MatMul"}) && editor.initializer(node.input(1)) != nullptr) {
      // A layer that reads a Softmax takes the mean of a distribution over distances, and is still decoding.
      const int parent = editor.producer(node.input(0));
      if (parent < 0 || !is(editor.node(parent), "Softmax")) origin = {};
      origin.layers.insert(index);
    } else if (residual || self_gated(editor, node) || origin.layers.size() > most_heads ||
               !(decodes || only_rearranges(node) ||
                 is_any(node,
                        {"Add", "Sub", "Mul", "Div", "Pow", "Clip", "Concat", "Gather", "GatherElements",
                         "GatherND", "ScatterND", "TopK", "ReduceMax", "Where", "Tile"}))) {
      continue;
    }
    if (origin.layers.empty()) continue;
    origin.joined |= origin.decoded && is_any(node, {"Concat", "ScatterND", "NonMaxSuppression"});
    origin.decoded |= decodes;
    for (const std::string& output : node.output()) {
      if (editor.escapes(output)) outputs.merge(origin);
      if (!output.empty()) origins[output] = origin;
    }
  }
  if (!outputs.decoded || (outputs.layers.size() < 2 && !outputs.joined)) return;
  for (const int layer : outputs.layers) reasons[layer] = "it is the head of a detector";
}

}  // namespace

Reasons find_fragile_nodes(const Editor& editor) {
  Reasons reasons(editor.node_count());
  for (const auto mark : {mark_scores, mark_weighted_sums, mark_normalisation, mark_heads})
    mark(editor, reasons);
  return reasons;
}

}  // namespace bitgauge::graph
