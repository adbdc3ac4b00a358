#include "targets/cpu/fences.h"

#include <algorithm>
#include <unordered_set>

#include "ir/operators.h"

namespace bitgauge::targets::cpu {
namespace {

using ir::Node;
using ir::Value;
using Kind = Step::Kind;

/// A Sum of one operand, which none of ONNX Runtime's fusions sees through.
void fence(ir::Model& model, ir::Use use) {
  model.set_input(*use.node, use.input,
                  &model.add(*use.node->graph, "Sum", {&use.value()}, use.node->name + "_float_input"));
}

/// Whether a DQ node gives `value`, or could once ONNX Runtime has moved it past nodes that keep values.
bool is_dequantized(const Value* value) {
  while (value != nullptr && value->producer != nullptr && has(*value->producer, ir::Trait::moves_values))
    value = value->producer->input(0);
  return value != nullptr && value->producer != nullptr && value->producer->is("DequantizeLinear");
}

/// Likewise for a Q node that reads it. ONNX Runtime drops a clamp that such a node makes needless.
bool is_quantized(const Value* value) {
  while (value != nullptr && !value->uses.empty()) {
    if (std::ranges::any_of(value->uses, [](const ir::Use& use) { return use.node->is("QuantizeLinear"); }))
      return true;
    const Node& reader = *value->uses[0].node;
    const bool passes_on =
        value->uses.size() == 1 && (has(reader, ir::Trait::moves_values) || reader.is("Clip"));
    value = passes_on ? reader.output() : nullptr;
  }
  return false;
}

// ONNX Runtime takes a float layer behind a DQ node for one whose weights were forgotten, and quantizes them
// itself, per tensor and with saturation. Other nodes between a DQ and a Q node get any kernel that it has,
// even one that gives other values.
void keep_in_float(ir::Model& model, Node& node) {
  if (node.is_any({"Conv", "ConvTranspose", "Gemm", "MatMul"})) {
    // A weight in a format that the model came with is meant for a kernel.
    const Node* weight = node.parent(1);
    const bool is_prepared =
        weight != nullptr && weight->is("DequantizeLinear") && weight->input(0)->constant;
    if (is_dequantized(node.input(0)) && !is_prepared) fence(model, {&node, 0});
  } else if (node.is_any({"Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Resize",
                          "Sigmoid", "Softmax", "Where"}) &&
             !has(node, ir::Trait::moves_values)) {
    const int first = node.is("Where") ? 1 : 0;
    const auto last = node.is("Resize") ? node.inputs.begin() + 1 : node.inputs.end();
    if (std::all_of(node.inputs.begin() + first, last, is_dequantized) && is_quantized(node.output()))
      fence(model, {&node, first});
  }
}

// Integer Convs put the channels last, and ONNX Runtime carries that layout on through float nodes, even into
// a Resize that cannot take it. It has no rule for carrying it through an Einsum.
void keep_channels_first(ir::Model& model, Node& node) {
  if (!node.is("Resize") || (node.text("mode", "nearest") != "cubic" && node.integer("antialias", 0) == 0))
    return;
  model.set_input(node, 0,
                  &model.add(*node.graph, "Einsum", {node.input(0)}, node.name + "_channels_first",
                             {{"equation", "...->..."}}));
}

// These readers would be fused with a product into a float kernel before its Q/DQ nodes are looked at.
void keep_product_apart(ir::Model& model, const Step& step) {
  const Node* reader = step.result().sole_reader();
  if (reader == nullptr) return;
  const bool has_bias = step.node->input(2) != nullptr || step.node->output() != &step.result();
  const bool may_be_gemm = step.node->is("Gemm") || has_bias;
  if (reader->is_any({"Relu", "Clip"}) ||
      (reader->is_any({"Add", "Sum"}) && reader->inputs.size() == 2 && !has_bias) ||
      (reader->is("Transpose") && may_be_gemm))
    fence(model, step.result().uses[0]);
}

// From operator set 22 on, version 1.24 no longer takes a MaxPool out of its Q/DQ nodes.
void pool_integers_directly(ir::Model& model, Node& node) {
  Node& quantize = *node.output()->sole_reader();
  model.set_input(node, 0, node.parent(0)->input(0));
  model.absorb(*node.output(), quantize);
}

void guide_step(ir::Model& model, const Layout& layout, const Step& step) {
  Node& node = *step.node;
  // They are all ones here, and ONNX Runtime refuses to load a fused AveragePool that has them.
  if (node.is("AveragePool")) node.erase("dilations");
  if (step.kind == Kind::product && !layout.is_integer(step.result())) keep_product_apart(model, step);
  // The fused kernel would add this bias, but not give its result the bias's axes.
  if (step.kind == Kind::dynamic && step.layer && step.layer->bias && step.layer->bias->node != &node) {
    const auto [add, position] = *step.layer->bias;
    if (add->float32(position)->shape.size() > 1) fence(model, {add, 1 - position});
  }
  if (step.kind != Kind::movement) return;
  const Node& quantize = *node.output()->uses[0].node;
  const auto same = [&](int operand) {
    return node.parent(0)->input(operand)->scalar() == quantize.input(operand)->scalar();
  };
  if (same(1) && same(2)) {
    if (node.is("MaxPool") && model.opset() >= 22) pool_integers_directly(model, node);
  } else if (node.is("Identity")) {
    // It would merge two Q/DQ pairs in a row into one with a new scale.
    node.op_type = "Sum";
  }
}

}  // namespace

void guide_optimiser(ir::Model& model, const Layout& layout) {
  std::unordered_set<const Node*> in_integers;
  for (const Step& step : layout.steps) {
    if (step.kind == Kind::weights) continue;
    in_integers.insert(step.node);
    for (const Node* follower : step.followers()) in_integers.insert(follower);
  }
  for (Node* node : model.nodes()) {
    if (in_integers.contains(node)) continue;
    if (!layout.tensors.empty()) keep_channels_first(model, *node);
    keep_in_float(model, *node);
  }
  for (const Step& step : layout.steps) guide_step(model, layout, step);
}

}  // namespace bitgauge::targets::cpu
