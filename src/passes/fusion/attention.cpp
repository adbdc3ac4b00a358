// softmax(masked scores) x values, with the cache that the new keys and values are appended to.
//
// By itself GroupQueryAttention takes padding to be on the right, and `generate` puts it on the left. So it
// is told that every sequence fills the cache, and gets the model's own mask as a bias. That also keeps a
// sliding window exact. It hides later tokens whatever the bias says.
#include <algorithm>
#include <cmath>

#include "passes/fusion/heads.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;

/// The operator refuses a head of any other size.
constexpr std::int64_t size_step = 8;
constexpr int bias_input = 10;

/// The keys or the values.
struct Memory {
  /// These two are null without a cache.
  Value* past = nullptr;
  Value* present = nullptr;
  Value* fresh = nullptr;
};

/// Before each head is repeated for a group of queries.
Value* unrepeated(Editor& editor, Value* value) {
  const Lengths& all = *editor.shapes.of(value);
  Value* const repeated = behind_views(value);
  const Lengths* shape = editor.shapes.of(repeated, 5);
  if (!comes_from(repeated, "Expand") || shape == nullptr) return value;
  const Lengths& s = *shape;
  Value* const single = editor.find_view(repeated->producer->input(0), {s[0], s[1], s[3], s[4]});
  const Lengths* spaced = editor.shapes.of(repeated->producer->input(0), 5);
  const bool fits = single != nullptr && spaced != nullptr && *spaced == Lengths{s[0], s[1], 1, s[3], s[4]} &&
                    all == Lengths{s[0], s[1] * s[2], s[3], s[4]};
  return fits ? single : value;
}

Memory memory_of(Editor& editor, Value* value) {
  value = unrepeated(editor, value);
  const Node* join = value->producer;
  if (!comes_from(value, "Concat") || join->graph != &editor.graph || join->inputs.size() != 2 ||
      settle_axis(join->integer("axis", 0), 4) != 2)
    return {.fresh = value};
  return {join->input(0), value, join->input(1)};
}

/// The value whose last axis holds exactly these, in order; or null.
Value* packed(Editor& editor, const std::vector<Value*>& parts) {
  Value* const whole = editor.shapes.part(parts[0]).whole;
  Length reached;
  for (Value* each : parts) {
    const Shapes::Part part = editor.shapes.part(each);
    if (whole == nullptr || part.whole != whole || part.axis != 2 || part.start != reached) return nullptr;
    reached = part.end;
  }
  return reached == editor.shapes.of(whole)->back() ? whole : nullptr;
}

}  // namespace

bool fuse_attention(Editor& editor, Node& node) {
  Shapes& shapes = editor.shapes;
  const std::optional<Heads> found = find_heads(editor, node);
  if (!found) return false;
  const auto& [scores, all_keys] = *found;
  const Lengths* query = shapes.of(scores.queries);

  const Memory keys = memory_of(editor, all_keys);
  const Memory values = memory_of(editor, node.input(1));
  if (!shapes.are_same(keys.fresh, values.fresh) || (keys.past == nullptr) != (values.past == nullptr) ||
      (keys.past != nullptr && keys.present == values.present))
    return false;
  const Lengths& fresh = *shapes.of(keys.fresh);
  const Length& batch = (*query)[0];
  const Length& tokens = (*query)[2];
  const Length& total = (*shapes.of(all_keys))[2];
  const std::int64_t heads = (*query)[1].number().value_or(0);
  const std::int64_t groups = fresh[1].number().value_or(0);
  const std::int64_t size = query->back().number().value_or(0);
  const auto scale = static_cast<float>(scores.scale);
  if (heads == 0 || groups == 0 || size == 0 || heads % groups != 0 || size % size_step != 0 ||
      fresh != Lengths{batch, groups, tokens, size} || !shapes.is_given(batch) || !shapes.is_given(tokens) ||
      !shapes.is_given(total) || !std::isnormal(scale) || scale < 0)
    return false;
  // Without a mask each token sees the later ones.
  const bool has_mask = !scores.biases.empty() || !scores.shown.empty() || !scores.hidden.empty();
  if (!has_mask && tokens != 1) return false;

  std::vector<Value*> inputs{flattened(editor, scores.queries), flattened(editor, keys.fresh),
                             flattened(editor, values.fresh)};
  if (Value* whole = packed(editor, inputs)) inputs = {whole, nullptr, nullptr};
  const auto as_int32 = [&](const Length& length) {
    return editor.add("Cast", {editor.compute(length)},
                      {{"to", std::int64_t{ir::onnx_type_of(DType::int32)}}});
  };
  Value* const last_places = editor.add("Expand", {as_int32(total - 1), editor.compute_list({batch})});
  inputs.insert(inputs.end(), {keys.past, values.past, last_places, as_int32(total)});
  Value& attended = editor.model.add(editor.graph, "GroupQueryAttention", inputs, "attention",
                                     {{"num_heads", heads}, {"kv_num_heads", groups}, {"scale", scale}});
  Node& fused = *attended.producer;
  if (scores.cap > 0) fused.set("softcap", static_cast<float>(scores.cap));
  if (Value* bias = add_bias(editor, scores, {batch, heads, tokens, total}))
    editor.model.set_input(fused, bias_input, bias);
  for (int index = 1; Value* present : {keys.present, values.present}) {
    if (present != nullptr) {
      editor.take_over(fused, index++, *present);
    } else {
      editor.model.set_output(fused, index++,
                              &editor.model.add_value(&editor.graph, editor.model.unique_name("t")));
    }
  }
  editor.make_runtime_operator(fused);

  split_into_heads(editor, attended, *node.output(), heads, size);
  return true;
}

}  // namespace bitgauge::passes::fusion
