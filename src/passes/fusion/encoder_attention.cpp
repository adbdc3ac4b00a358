// softmax(masked scores) x values, with no cache. MultiHeadAttention hides nothing by itself.
#include <cmath>

#include "passes/fusion/heads.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Value;

constexpr int bias_input = 5;

/// [1, 1, queries, keys]. Lengths of the model's inputs are worked out once for all layers.
Value* plane_of_scores(Editor& editor, const Lengths& lengths, Value* queries, Value* keys) {
  if (editor.shapes.is_given(lengths[2]) && editor.shapes.is_given(lengths[3]))
    return editor.compute_list(lengths);
  const auto tokens = [&](Value* flat) {
    return editor.add("Gather", {editor.add("Shape", {flat}), editor.list({1})});
  };
  return editor.add("Concat", {editor.list({1, 1}), tokens(queries), tokens(keys)},
                    {{"axis", std::int64_t{0}}});
}

}  // namespace

bool fuse_encoder_attention(Editor& editor, ir::Node& node) {
  const std::optional<Heads> found = find_heads(editor, node);
  if (!found) return false;
  const auto& [scores, keys] = *found;
  const Lengths query = *editor.shapes.of(scores.queries);
  const Lengths key = *editor.shapes.of(keys);
  const std::int64_t heads = query[1].number().value_or(0);
  const std::int64_t size = query[3].number().value_or(0);
  const auto scale = static_cast<float>(scores.scale);
  // A cache would have to be transposed at every step, and integer products should stay.
  const auto is_kept = [](const Value* value) {
    return value->producer == nullptr || value->is_output || comes_from(value, "Concat") ||
           comes_from(value, "DequantizeLinear");
  };
  if (heads == 0 || size == 0 || key != Lengths{query[0], heads, key[2], size} || scores.cap != 0 ||
      !std::isnormal(scale) || is_kept(keys) || is_kept(node.input(1)))
    return false;

  const std::vector inputs{flattened(editor, scores.queries), flattened(editor, keys),
                           flattened(editor, node.input(1))};
  Value& attended = editor.model.add(editor.graph, "MultiHeadAttention", inputs, "attention",
                                     {{"num_heads", heads}, {"scale", scale}});
  if (Value* bias = sum_of_masks(editor, scores)) {
    Value* const plane = plane_of_scores(editor, {1, 1, query[2], key[2]}, inputs[0], inputs[1]);
    editor.model.set_input(*attended.producer, bias_input, editor.add("Expand", {bias, plane}));
  }
  editor.make_runtime_operator(*attended.producer);
  split_into_heads(editor, attended, *node.output(), heads, size);
  return true;
}

}  // namespace bitgauge::passes::fusion
