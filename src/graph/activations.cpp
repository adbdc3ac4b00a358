#include "graph/activations.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::graph {
namespace {

/// There SiLU is -0.003, a hundredth of its least value.
constexpr float sigmoid_floor = -8;
constexpr float hard_swish_floor = -3;

std::optional<float> floor_of(const onnx::NodeProto& node) {
  if (is(node, "HardSwish")) return hard_swish_floor;
  if (is(node, "Sigmoid")) return sigmoid_floor;
  const float floor = -float_attribute(node, "beta", 0.5F) / float_attribute(node, "alpha", 0.2F);
  if (is(node, "HardSigmoid") && float_attribute(node, "alpha", 0.2F) > 0 && std::isfinite(floor) &&
      floor < 0)
    return floor;
  return std::nullopt;
}

}  // namespace

std::optional<std::string> self_gated(const Editor& editor, const onnx::NodeProto& node) {
  if (!is(node, "Mul")) return std::nullopt;
  for (const int gate : {0, 1}) {
    const int parent = editor.producer(node.input(gate));
    if (parent < 0) continue;
    const onnx::NodeProto& function = editor.node(parent);
    if ((is(function, "Sigmoid") || is(function, "HardSigmoid")) && function.input(0) == node.input(1 - gate))
      return function.input(0);
  }
  return std::nullopt;
}

std::optional<float> activation_floor(const Editor& editor, const std::string& tensor) {
  if (editor.escapes(tensor)) return std::nullopt;
  std::optional<float> lowest;
  for (const int reader : editor.consumers(tensor)) {
    const onnx::NodeProto& node = editor.node(reader);
    if (self_gated(editor, node) == tensor) continue;
    const std::optional<float> floor = floor_of(node);
    if (!floor) return std::nullopt;
    // A Sigmoid that gives probabilities, and gates nothing, is wanted far into its tail.
    const int next = editor.sole_consumer(node.output(0));
    if (is(node, "Sigmoid") && (next < 0 || !is(editor.node(next), "Mul"))) return std::nullopt;
    lowest = std::min(lowest.value_or(0), *floor);
  }
  return lowest;
}

}  // namespace bitgauge::graph
