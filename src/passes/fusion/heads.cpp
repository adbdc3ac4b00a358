#include "passes/fusion/heads.h"

#include "ir/operators.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;

/// Behind the Where by which PyTorch gives zeros to a token that sees nothing.
const Node* softmax_of(Value* value) {
  if (comes_from(value, "Where")) {
    const Node& choice = *value->producer;
    if (!comes_from(choice.input(0), "IsNaN") || choice.parent(0)->input(0) != choice.input(2))
      return nullptr;
    value = choice.input(2);
  }
  const bool fits = comes_from(value, "Softmax") && settle_axis(value->producer->integer("axis", -1), 4) == 3;
  return fits && !value->is_output ? value->producer : nullptr;
}

/// [batch, heads, tokens, size], from keys whose last two axes are exchanged.
Value* unturned(Editor& editor, Value* turned) {
  const Lengths* shape = editor.shapes.of(turned, 4);
  if (shape == nullptr) return nullptr;
  const Lengths& s = *shape;
  // torch.export exchanges them with the batch and the heads as one axis.
  Value* const merged = editor.find_view(turned, {s[0] * s[1], s[2], s[3]});
  const auto* order = comes_from(merged, "Transpose") ? merged->producer->find<Integers>("perm") : nullptr;
  if (order != nullptr && *order == Integers{0, 2, 1})
    return editor.find_view(merged->producer->input(0), {s[0], s[1], s[3], s[2]});
  return editor.transpose(turned, {0, 1, 3, 2});
}

/// [batch, tokens, heads, size]. A normalisation of each head works in either order.
Value* by_token(Editor& editor, Value* value) {
  const bool is_normalised = comes_from(value, "SimplifiedLayerNormalization") &&
                             value->producer->integer("axis", -1) == -1 &&
                             editor.shapes.of(value->producer->input(1), 1) != nullptr;
  if (!is_normalised) return editor.transpose(value, {0, 2, 1, 3});
  const Node& norm = *value->producer;
  Value* const result = editor.add(
      norm.op_type, {editor.transpose(norm.input(0), {0, 2, 1, 3}), norm.input(1)}, norm.attributes);
  result->type = value->type;
  return result;
}

}  // namespace

std::optional<Heads> find_heads(Editor& editor, const Node& node) {
  const Node* softmax = node.is("MatMul") ? softmax_of(node.input(0)) : nullptr;
  if (softmax == nullptr || node.output()->dtype() != DType::float32) return std::nullopt;
  std::optional<Scores> scores = find_scores(softmax->input(0));
  if (!scores) return std::nullopt;
  Value* const keys = unscaled(unturned(editor, scores->turned_keys), scores->scale);
  Shapes& shapes = editor.shapes;
  if (shapes.of(scores->queries, 4) == nullptr || shapes.of(keys, 4) == nullptr ||
      !shapes.are_same(keys, node.input(1)))
    return std::nullopt;
  return Heads{std::move(*scores), keys};
}

Value* flattened(Editor& editor, Value* value) {
  const Node* rotary = value->producer;
  const bool is_rotated = rotary != nullptr && rotary->domain == ir::microsoft_domain &&
                          rotary->op_type == "RotaryEmbedding" && rotary->integer("num_heads", 0) > 0;
  const Lengths& s = *editor.shapes.of(value);
  Value* const heads = by_token(editor, is_rotated ? rotary->input(0) : value);
  Value* flat = editor.find_view(heads, {s[0], s[2], s[1] * s[3]});
  if (flat == nullptr)
    flat = editor.add("Reshape", {heads, editor.list({0, 0, (s[1] * s[3]).number().value_or(-1)})});
  if (!is_rotated) return flat;
  std::vector<Value*> inputs = rotary->inputs;
  inputs[0] = flat;
  Value& result = editor.model.add(editor.graph, rotary->op_type, inputs, "rotary", rotary->attributes);
  editor.make_runtime_operator(*result.producer);
  return &result;
}

// `simplify` cancels these two against the model's own way back to [batch, tokens, channels].
void split_into_heads(Editor& editor, Value& flat, Value& result, std::int64_t heads, std::int64_t size) {
  Value* const split = editor.add("Reshape", {&flat, editor.list({0, 0, heads, size})});
  editor.redefine(result, "t", "Transpose", {split}).set("perm", Integers{0, 2, 1, 3});
}

}  // namespace bitgauge::passes::fusion
