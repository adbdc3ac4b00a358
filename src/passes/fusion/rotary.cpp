// x * cos + concat(-second half of x, first half of x) * sin, for an x of [batch, heads, tokens, size].
//
// The model goes on computing its own cosines and sines, once in a run, and they become the operator's
// tables. So positions and any scaling of the frequencies stay exact, and the file holds no table. The
// operator reads only the first half of each row, which a rotary embedding repeats in the second.
#include "ir/pattern.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;
using ir::pattern::any;
using ir::pattern::op;
using Part = Shapes::Part;

constexpr int last_axis = 3;

/// The row of the tables for each token, or null if they do not have one for each.
Value* rows_of_tables(Editor& editor, Lengths tables, const Lengths& x) {
  if (tables.size() > x.size()) return nullptr;
  tables.insert(tables.begin(), x.size() - tables.size(), 1);
  const Length& batch = x[0];
  const Length& tokens = x[2];
  // One number is the row of the first token, in every sequence of the batch.
  if (tables == Lengths{1, 1, tokens, x[3]}) return editor.list({0});
  if (tables != Lengths{batch, 1, tokens, x[3]} || !editor.shapes.is_given(batch * tokens)) return nullptr;
  Value* const rows =
      editor.add("Range", {editor.compute(0), editor.compute(batch * tokens), editor.compute(1)});
  return editor.add("Reshape", {rows, editor.compute_list({batch, tokens})});
}

Value* table_of(Editor& editor, Value* waves, std::int64_t half) {
  Value* const first = editor.add("Slice", {waves, editor.list({0}), editor.list({half}), editor.list({-1})});
  return editor.add("Reshape", {first, editor.list({-1, half})});
}

/// The node that appends the rest of each head, where only the first channels are turned; or null.
const Node* rejoining(Editor& editor, Value* x, Value* turned) {
  const Node* join = turned->sole_reader();
  const Part first = editor.shapes.part(x);
  if (join == nullptr || !join->is("Concat") || join->inputs.size() != 2 || join->input(0) != turned ||
      first.whole == nullptr || first.axis != last_axis || first.start != 0)
    return nullptr;
  const Part rest{first.whole, last_axis, first.end, editor.shapes.of(first.whole)->back()};
  return editor.shapes.part(join->input(1)) == rest && editor.shapes.are_same(join->output(), first.whole)
             ? join
             : nullptr;
}

}  // namespace

bool fuse_rotary(Editor& editor, Node& node) {
  Value *low = nullptr, *high = nullptr, *sines = nullptr, *left = nullptr, *right = nullptr;
  if (!node.is("Add") || node.output()->dtype() != DType::float32 ||
      !matches(node.output(),
               op({"Add"}, {op({"Mul"}, {op({"Concat"}, {op({"Neg"}, {any(high)}), any(low)}), any(sines)}),
                            op({"Mul"}, {any(left), any(right)})})))
    return false;
  Value* x = editor.shapes.part(low).whole;
  Value* const cosines = x == left ? right : left;
  const Lengths* shape = editor.shapes.of(x, 4);
  if (shape == nullptr || (x != left && x != right) || !editor.shapes.are_same(x, node.output()) ||
      !editor.shapes.are_same(cosines, sines))
    return false;
  const std::int64_t heads = (*shape)[1].number().value_or(0);
  const std::int64_t size = shape->back().number().value_or(0);
  const std::int64_t half = size / 2;
  if (heads == 0 || size != 2 * half || editor.shapes.part(low) != Part{x, last_axis, 0, half} ||
      editor.shapes.part(high) != Part{x, last_axis, half, size})
    return false;
  Value* const rows = rows_of_tables(editor, *editor.shapes.of(sines), *shape);
  if (rows == nullptr) return false;

  Value* result = node.output();
  if (const Node* join = rejoining(editor, x, result)) {
    x = editor.shapes.part(x).whole;
    result = join->output();
  }
  Node& fused = editor.redefine(*result, "rotated", "RotaryEmbedding",
                                {x, rows, table_of(editor, cosines, half), table_of(editor, sines, half)});
  fused.attributes = {{"num_heads", heads}, {"rotary_embedding_dim", size}};
  editor.make_runtime_operator(fused);
  return true;
}

}  // namespace bitgauge::passes::fusion
