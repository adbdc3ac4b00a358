#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_set>

#include "ir/operators.h"
#include "passes/evaluate_constant.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

using ir::Constant;
using ir::Node;
using ir::Value;

std::optional<Constant> content_of(const Node& node) {
  if (const auto* tensor = node.find<Constant>("value")) return *tensor;
  if (const auto* number = node.find<float>("value_float")) return Constant::of(Floats{{}, {*number}});
  if (const auto* list = node.find<std::vector<float>>("value_floats"))
    return Constant::of(Floats{{std::ssize(*list)}, *list});
  if (const auto* number = node.find<std::int64_t>("value_int"))
    return Constant::of(TensorView(number, DType::int64, {}));
  if (const auto* list = node.find<std::vector<std::int64_t>>("value_ints")) return Constant::list(*list);
  return std::nullopt;
}

/// The nodes that work out a layer's weight from constants alone.
std::unordered_set<const Node*> makers_of_weights(const std::vector<Node*>& nodes) {
  std::unordered_set<const Node*> fixed;
  const auto is_fixed = [&](const Value* value) {
    return value == nullptr || value->constant || fixed.contains(value->producer);
  };
  for (const Node* node : nodes) {
    if (std::ranges::all_of(node->inputs, is_fixed)) fixed.insert(node);
  }
  std::unordered_set<const Node*> makers;
  for (const Node* node : std::views::reverse(nodes)) {
    const auto add = [&](const Node* parent) {
      if (fixed.contains(parent)) makers.insert(parent);
    };
    for (const ir::WeightInput weight : weight_inputs(*node)) add(node->parent(weight.input));
    for (int index = 0; makers.contains(node) && index < std::ssize(node->inputs); ++index)
      add(node->parent(index));
  }
  return makers;
}

/// 8-bit constants stay as they are stored: a matrix that two layers need turned two ways is there once.
bool has_foldable_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs, [](const Value* input) {
    return input == nullptr || (input->constant && input->constant->is_readable() &&
                                input->dtype() != DType::int8 && input->dtype() != DType::uint8);
  });
}

void keep_learned_through_transpose(const Node& node) {
  std::optional<formats::WeightParameters> learned = node.input(0)->learned_weight;
  if (!learned) return;
  const auto* order = node.find<std::vector<std::int64_t>>("perm");
  const int rank = node.float32(0)->shape.size();
  learned->axis =
      order != nullptr ? std::ranges::find(*order, learned->axis) - order->begin() : rank - 1 - learned->axis;
  node.output()->learned_weight = learned;
}

std::size_t bytes_in(const ir::Model& model) {
  std::size_t bytes = 0;
  for (const Value* value : model.values())
    bytes += value->constant && value->constant->blob ? value->constant->blob->size() : 0;
  return bytes;
}

}  // namespace

void fold_constants(ir::Model& model) {
  // What is rounded as an activation needs a node before its Q node, even if it is constant.
  const auto may_go = [](const Node& node) {
    return node.output() != nullptr && !node.output()->learned_activation;
  };
  for (Node* node : model.nodes()) {
    if (!node->is("Constant") || !may_go(*node)) continue;
    if (std::optional<Constant> content = content_of(*node))
      model.replace_with_constant(*node, std::move(*content));
  }

  // A chain of Concats could double a constant at each step.
  const std::size_t most_bytes = 8 * bytes_in(model) + (1 << 20);
  std::size_t made = 0;
  const std::vector<Node*> nodes = model.nodes();
  const std::unordered_set<const Node*> makers = makers_of_weights(nodes);
  for (Node* node : nodes) {
    if (!may_go(*node) || node->input(0) == nullptr || !node->input(0)->constant) continue;
    if (node->is("Identity")) model.replace_uses(*node->output(), *node->input(0));
    const bool wanted = makers.contains(node) || node->is_any({"Cast", "Reshape", "Transpose"});
    if (!wanted || !has_foldable_inputs(*node) || made > most_bytes) continue;
    std::optional<Constant> result = evaluate_constant(*node);
    if (!result) continue;
    made += result->blob->size();
    if (node->is("Transpose")) keep_learned_through_transpose(*node);
    model.replace_with_constant(*node, std::move(*result));
  }
}

}  // namespace bitgauge::passes
