#include "passes/fusion/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;

constexpr float lowest = std::numeric_limits<float>::lowest();
/// The mildest number by which exporters hide a score.
constexpr float hiding = -1e4F;
constexpr int most_masks = 4;

std::optional<Scores> find_product(Value* value) {
  Scores scores;
  value = unscaled(value, scores.scale);
  if (comes_from(value, "Tanh")) {
    scores.cap = scores.scale;
    value = unscaled(value->producer->input(0), scores.scale);
    if (!(scores.cap > 0)) return std::nullopt;
  }
  if (!comes_from(value, "MatMul")) return std::nullopt;
  scores.queries = unscaled(value->producer->input(0), scores.scale);
  scores.turned_keys = unscaled(value->producer->input(1), scores.scale);
  return scores;
}

std::optional<Scores> find_masked(Value* value, int masks) {
  const Node* node = value->producer;
  if (node == nullptr || masks == 0 || !node->is_any({"Add", "Max", "Where"})) return find_product(value);
  const int first = node->is("Where") ? 1 : 0;
  if (std::ssize(node->inputs) != first + 2) return std::nullopt;
  for (const int side : {0, 1}) {
    Value* const other = node->input(first + 1 - side);
    // A Max keeps the sum of two masks finite, as `add_bias` does too.
    if (node->is("Max") && scalar_of(other) != lowest) continue;
    if (node->is("Where") && !(scalar_of(other) <= hiding)) continue;
    std::optional<Scores> scores = find_masked(node->input(first + side), masks - 1);
    if (!scores) continue;
    if (node->is("Add")) scores->biases.push_back(other);
    if (node->is("Where")) (side == 0 ? scores->shown : scores->hidden).push_back(node->input(0));
    return scores;
  }
  return std::nullopt;
}

Value* uncast(Value* value) {
  return comes_from(value, "Cast") && value->dtype() == DType::boolean ? value->producer->input(0) : value;
}

/// What `value` is this stretch of, or null.
Value* sliced(Editor& editor, Value* value, int axis, const Length& start, const Length& end) {
  if (!comes_from(value, "Slice") || editor.shapes.of(value, 4) == nullptr) return nullptr;
  const Node& node = *value->producer;
  const auto holds = [&](int index, const Length& length) {
    const Lengths* content = editor.shapes.content(node.input(index));
    return content != nullptr && *content == Lengths{length};
  };
  const bool fits =
      holds(1, start) && holds(2, end) && holds(3, axis) && (node.input(4) == nullptr || holds(4, 1));
  return fits ? node.input(0) : nullptr;
}

/// Whether the mask is cut from a stored lower triangle, as GPT-2's is. That takes a megabyte.
bool is_only_causal(Editor& editor, Value* shown, const Length& tokens, const Length& total) {
  const Value* stored = sliced(editor, sliced(editor, uncast(shown), 3, 0, total), 2, total - tokens, total);
  if (stored == nullptr || !stored->constant || !stored->constant->is_readable()) return false;
  const Dims& shape = stored->constant->shape;
  const std::int64_t side = shape[3];
  if (shape != Dims{1, 1, side, side}) return false;
  const std::vector<float> numbers = stored->constant->floats().values;
  for (std::int64_t at = 0; at < side * side; ++at) {
    if ((numbers[at] != 0) != (at % side <= at / side)) return false;
  }
  return true;
}

// A padding token may see no token at all. With infinities its Softmax is NaN, and the next layer would
// spread that to every token.
Value* made_finite(Editor& editor, Value* bias) {
  if (comes_from(bias, "Where")) {
    const Node& choice = *bias->producer;
    const float yes = scalar_of(choice.input(1));
    const float no = scalar_of(choice.input(2));
    if (!std::isnan(yes) && !std::isnan(no)) {
      return editor.add("Where", {choice.input(0), editor.number(std::max(yes, lowest)),
                                  editor.number(std::max(no, lowest))});
    }
  }
  return editor.add("Max", {bias, editor.number(lowest)});
}

}  // namespace

std::optional<Scores> find_scores(Value* value) { return find_masked(value, most_masks); }

Value* sum_of_masks(Editor& editor, const Scores& scores) {
  std::vector<Value*> terms = scores.biases;
  for (Value* shown : scores.shown)
    terms.push_back(editor.add("Where", {shown, editor.number(0), editor.number(lowest)}));
  for (Value* hidden : scores.hidden)
    terms.push_back(editor.add("Where", {hidden, editor.number(lowest), editor.number(0)}));
  if (terms.empty()) return nullptr;
  Value* sum = terms[0];
  for (std::size_t index = 1; index < terms.size(); ++index) sum = editor.add("Add", {sum, terms[index]});
  return made_finite(editor, sum);
}

Value* add_bias(Editor& editor, Scores scores, const Lengths& shape) {
  const Length& tokens = shape[2];
  const Length& total = shape[3];
  std::erase_if(scores.shown, [&](Value* shown) { return is_only_causal(editor, shown, tokens, total); });
  Value* const sum = sum_of_masks(editor, scores);
  // The operator broadcasts only the first two axes. `simplify` takes this out again where it changes
  // nothing.
  return sum != nullptr ? editor.add("Expand", {sum, editor.compute_list({1, 1, tokens, total})}) : nullptr;
}

}  // namespace bitgauge::passes::fusion
