#include "engine/normal_form.h"

#include <algorithm>

#include "engine/numbers.h"
#include "ir/operators.h"
#include "ir/standard.h"
#include "operators/step.h"
#include "passes/fusion/fuse.h"
#include "passes/passes.h"

namespace bitgauge::engine {
namespace {

using ir::Node;
using ir::Value;

/// Where only DQ nodes read a Q node's int8, all of them can move up by 128.
void make_unsigned(ir::Model& model, Node& node) {
  const auto has_signed_zero = [](const Node* each) {
    return each->input(2) != nullptr && each->input(2)->dtype() == DType::int8 && each->input(2)->scalar();
  };
  Value& integers = *node.output();
  std::vector nodes{&node};
  for (const ir::Use& use : integers.uses) {
    if (!use.node->is("DequantizeLinear") || use.input != 0) return;
    nodes.push_back(use.node);
  }
  if (integers.is_output || node.input(0)->constant || !std::ranges::all_of(nodes, has_signed_zero)) return;
  for (Node* each : nodes) {
    const auto zero = static_cast<std::uint8_t>(each->input(2)->scalar().value_or(0) + 128);
    model.set_input(*each, 2,
                    &model.add_constant("zero_point", ir::Constant::of(TensorView(&zero, DType::uint8, {}))));
  }
  node.erase("output_dtype");
  integers.type = ir::onnx_type_of(DType::uint8);
}

void split_off_sum(ir::Model& model, Node& node) {
  constexpr float usual_epsilon = 1e-12F;
  constexpr int bias_input = 4;
  if (node.output(1) != nullptr || node.output(2) != nullptr) return;
  Value* sum = node.input(0);
  for (Value* term : {node.input(bias_input), node.input(1)}) {
    if (term != nullptr) sum = &model.add(*node.graph, "Add", {sum, term}, "sum");
  }
  if (Value* given = node.output(3)) {
    node.outputs.resize(1);
    model.add_node(*node.graph, "Identity", {sum}, *given);
    sum = given;
  }
  std::vector inputs{sum, node.input(2)};
  if (node.input(3) != nullptr) inputs.push_back(node.input(3));
  const float epsilon = node.number("epsilon", usual_epsilon);
  model.become(node, "LayerNormalization", inputs);
  node.domain.clear();
  node.set("epsilon", epsilon);
}

/// Factors by input channel on a Conv's weight go to its input, where a chain takes them for nothing.
void move_factors_to_input(ir::Model& model, Node& node) {
  const Node* outer = node.parent(1);
  const ir::Constant* factors = outer != nullptr && outer->is("Mul") ? outer->float32(1) : nullptr;
  if (factors == nullptr || factors->shape.size() < 3 || factors->shape[1] != element_count(factors->shape) ||
      node.integer("group", 1) != 1)
    return;
  const std::optional<StoredWeight> weight = stored_weight(outer->input(0), 0);
  if (!weight || weight->shape.size() != factors->shape.size() || weight->shape[1] != factors->shape[1])
    return;
  model.set_input(node, 0, &model.add(*node.graph, "Mul", {node.input(0), outer->input(1)}, "rescaled"));
  model.set_input(node, 1, outer->input(0));
}

}  // namespace

bool is_worth_injecting(const ir::Model& model) {
  const std::vector<Node*>& nodes = model.main().nodes;
  const auto is_weight = [](const Value* value) {
    return value->constant && value->constant->shape.size() > 1 &&
           (value->dtype() == DType::int8 || value->dtype() == DType::uint8);
  };
  // PyTorch's exporter leaves a trained weight in float, behind a Q node.
  const auto rounds = [](const Node* node) { return node->is("QuantizeLinear"); };
  return model.opset() >= passes::oldest_opset && !model.header.opsets.contains(operators::domain) &&
         std::ranges::count(nodes, "MatMulNBits", &Node::op_type) == 0 &&
         (std::ranges::any_of(model.values(), is_weight) || std::ranges::any_of(nodes, rounds));
}

void bring_to_normal_form(ir::Model& model) {
  model.tidy();
  passes::fold_constants(model);
  model.tidy();
  infer_types(model);
  for (Node* node : std::vector(model.main().nodes)) {
    if (node->is("QuantizeLinear")) make_unsigned(model, *node);
    if (node->is("Conv")) move_factors_to_input(model, *node);
    if (node->domain == ir::microsoft_domain && node->op_type == "SkipLayerNormalization")
      split_off_sum(model, *node);
  }
  model.tidy();
  infer_types(model);
  passes::fuse_encoder(model);
}

}  // namespace bitgauge::engine
