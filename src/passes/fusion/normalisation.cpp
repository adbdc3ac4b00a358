#include "ir/pattern.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;
using ir::pattern::any;
using ir::pattern::op;

/// What `mean` averages over the last axis, or null.
Value* averaged(Editor& editor, Value* mean) {
  if (!comes_from(mean, "ReduceMean") || mean->producer->integer("keepdims", 1) == 0) return nullptr;
  const Node& node = *mean->producer;
  const auto* attribute = node.find<Integers>("axes");
  const Integers axes =
      attribute != nullptr ? *attribute : editor.shapes.numbers(node.input(1)).value_or(Integers());
  const Lengths* shape = editor.shapes.of(node.input(0));
  const bool is_last = axes == Integers{-1} || (shape != nullptr && axes == Integers{std::ssize(*shape) - 1});
  return is_last ? node.input(0) : nullptr;
}

/// Whether `root` is sqrt(mean(x²) + epsilon).
bool is_root_mean_square(Editor& editor, Value* root, Value* x, float& epsilon) {
  if (!matches(root, op({"Sqrt"}, {op({"Add"})}))) return false;
  const Node& sum = *root->producer->parent(0);
  const int side = sum.input(0)->constant ? 0 : 1;
  epsilon = scalar_of(sum.input(side));
  Value* const square = averaged(editor, sum.input(1 - side));
  Value* power = nullptr;
  return epsilon >= 0 && (matches(square, op({"Mul"}, {any(x), any(x)})) ||
                          (matches(square, op({"Pow"}, {any(x), any(power)})) && power->scalar() == 2.0F));
}

/// The value that `normal` is divided by its own root mean square, or null.
Value* normalised(Editor& editor, Value* normal, float& epsilon) {
  const Node* node = normal->producer;
  if (comes_from(normal, "Div"))
    return is_root_mean_square(editor, node->input(1), node->input(0), epsilon) ? node->input(0) : nullptr;
  if (!comes_from(normal, "Mul")) return nullptr;
  for (const int side : {0, 1}) {
    Value* const factor = node->input(side);
    Value* const root = comes_from(factor, "Reciprocal") ? factor->producer->input(0)
                        : comes_from(factor, "Div") && scalar_of(factor->producer->input(0)) == 1
                            ? factor->producer->input(1)
                            : nullptr;
    if (is_root_mean_square(editor, root, node->input(1 - side), epsilon)) return node->input(1 - side);
  }
  return nullptr;
}

bool is_per_channel(Editor& editor, Value* constant, Value* x) {
  const Lengths* shape = editor.shapes.of(x);
  return constant->float32() != nullptr && shape != nullptr && !shape->empty() &&
         *editor.shapes.of(constant) == Lengths{shape->back()};
}

}  // namespace

bool fuse_normalisation(Editor& editor, Node& node) {
  if (!node.is("Mul")) return false;
  const int side = node.input(0)->constant ? 0 : 1;
  Value* const gains = node.input(side);
  float epsilon = 0;
  Value* const x = normalised(editor, node.input(1 - side), epsilon);
  if (x == nullptr || !is_per_channel(editor, gains, x)) return false;

  Value* result = node.output();
  std::vector<Value*> inputs{x, gains};
  const bool is_centred =
      comes_from(x, "Sub") && averaged(editor, x->producer->input(1)) == x->producer->input(0);
  if (is_centred) {
    inputs[0] = x->producer->input(0);
    if (const Node* shift = result->sole_reader(); shift != nullptr && shift->is("Add")) {
      Value* const bias = shift->input(shift->input(0) == result ? 1 : 0);
      if (is_per_channel(editor, bias, x)) {
        inputs.push_back(bias);
        result = shift->output();
      }
    }
  }
  // ONNX Runtime has both in the standard domain, in every operator set.
  editor.redefine(*result, "norm", is_centred ? "LayerNormalization" : "SimplifiedLayerNormalization", inputs)
      .attributes = {{"axis", std::int64_t{-1}}, {"epsilon", epsilon}};
  return true;
}

}  // namespace bitgauge::passes::fusion
