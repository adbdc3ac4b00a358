#include "graph/activations.h"

#include <algorithm>
#include <cmath>

#include "graph/flat_tail.h"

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

/// The Sigmoid or HardSigmoid that gives `tensor`, or null.
const onnx::NodeProto* gate_behind(const Editor& editor, const std::string& tensor) {
  const int parent = editor.producer(tensor);
  if (parent < 0) return nullptr;
  const onnx::NodeProto& node = editor.node(parent);
  return is(node, "Sigmoid") || is(node, "HardSigmoid") ? &node : nullptr;
}

std::optional<float> floor_of_readers(const Editor& editor, const std::string& tensor) {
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

}  // namespace

bool is_gated(const Editor& editor, const std::string& tensor) {
  return std::ranges::any_of(editor.consumers(tensor), [&](int reader) {
    const onnx::NodeProto& node = editor.node(reader);
    return is(node, "Mul") && !self_gated(editor, node) &&
           gate_behind(editor, node.input(node.input(0) == tensor ? 1 : 0)) != nullptr;
  });
}

std::optional<std::string> self_gated(const Editor& editor, const onnx::NodeProto& node) {
  if (!is(node, "Mul")) return std::nullopt;
  for (const int side : {0, 1}) {
    const onnx::NodeProto* gate = gate_behind(editor, node.input(side));
    if (gate != nullptr && gate->input(0) == node.input(1 - side)) return gate->input(0);
  }
  return std::nullopt;
}

std::optional<float> activation_floor(const Editor& editor, const std::string& tensor) {
  if (editor.escapes(tensor)) return std::nullopt;
  const std::optional<float> floor = floor_of_readers(editor, tensor);
  return floor ? floor : start_of_flat_tail(editor, tensor);
}

}  // namespace bitgauge::graph
