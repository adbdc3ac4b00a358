#include <algorithm>
#include <cmath>

#include "passes/evaluate_constant.h"
#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Constant;
using ir::Node;
using ir::Value;

/// Enough for the gains of a normalisation, to which Gemma adds 1.
constexpr std::int64_t most_folded_elements = 1 << 15;

bool bypass(Editor& editor, Node& node, Value* by) {
  editor.model.replace_uses(*node.output(), *by);
  return true;
}

bool follows_from_inputs(Editor& editor, Value* value) {
  const Lengths* content = editor.shapes.content(value);
  return content != nullptr && value->dtype() == DType::int64 &&
         std::ranges::all_of(*content, [&](const Length& each) { return editor.shapes.is_given(each); });
}

bool recompute_lengths(Editor& editor, Node& node) {
  Value* const output = node.output();
  if (!follows_from_inputs(editor, output)) return false;
  // Only the last step of a computation needs replacing.
  const auto is_replaced_too = [&](const ir::Use& use) {
    return use.node->graph == node.graph && follows_from_inputs(editor, use.node->output());
  };
  if (std::ranges::all_of(output->uses, is_replaced_too)) return true;
  const Lengths& content = *editor.shapes.content(output);
  if (editor.shapes.of(output)->empty()) return bypass(editor, node, editor.compute(content[0]));
  const std::optional<Integers> numbers = editor.shapes.numbers(output);
  return bypass(editor, node, numbers ? editor.list(*numbers) : editor.compute_list(content));
}

/// What `evaluate_constant` lacks for a factor such as 1 / sqrt(head size).
std::optional<Constant> evaluate_scalar(Editor& editor, const Node& node) {
  const Lengths* shape = editor.shapes.of(node.output());
  if (shape == nullptr || std::ranges::count(*shape, Length(1)) != std::ssize(*shape)) return std::nullopt;
  const Dims ones(Integers(shape->size(), 1));
  if (const auto* value = node.find<Constant>("value"); value != nullptr && node.is("ConstantOfShape"))
    return value->is_readable() && element_count(value->shape) == 1
               ? std::optional(Constant{value->type, ones, value->blob})
               : std::nullopt;
  const std::optional<float> first = node.input(0)->scalar();
  if (!first || node.output()->dtype() != DType::float32) return std::nullopt;
  const auto result = [&](float number) { return Constant::of(Floats{ones, {number}}); };
  if (node.is("Cast")) return result(*first);
  if (node.is("Sqrt")) return result(std::sqrt(*first));
  if (node.is("Reciprocal")) return result(1 / *first);
  if (node.is("Pow") && node.input(1)->scalar() == 0.5F) return result(std::sqrt(*first));
  return std::nullopt;
}

bool fold(Editor& editor, Node& node) {
  // A weight in int8 stays so.
  const auto is_small = [](const Value* input) {
    return input == nullptr ||
           (input->constant && input->constant->is_readable() && input->dtype() != DType::int8 &&
            element_count(input->constant->shape) <= most_folded_elements);
  };
  if (!std::ranges::all_of(node.inputs, is_small)) return false;
  std::optional<Constant> result = evaluate_constant(node);
  if (!result) result = evaluate_scalar(editor, node);
  return result && bypass(editor, node, &editor.model.add_constant("c", std::move(*result)));
}

/// The input that the node hands on unchanged, or null.
Value* unchanged_input(Editor& editor, const Node& node) {
  Value* const first = node.input(0);
  Value* const output = node.output();
  if (node.is("Identity") || (node.is("Cast") && node.integer("to", -1) == first->type)) return first;
  if (node.is_any({"Expand", "Slice"})) return editor.shapes.are_same(first, output) ? first : nullptr;
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    Value* const input = node.inputs[index];
    if (!node.is_any({"And", "Concat", "Mul"}) || !editor.shapes.are_same(input, output)) continue;
    if (node.is("Concat")) return input;
    if (index < 2 && node.input(1 - index)->scalar() == 1.0F &&
        node.input(1 - index)->dtype() != DType::float64)
      return input;
  }
  return nullptr;
}

bool merge_transposes(Editor& editor, Node& node) {
  const auto* order = node.find<Integers>("perm");
  if (!node.is("Transpose") || order == nullptr || !comes_from(node.input(0), "Transpose") ||
      editor.shapes.of(node.output()) == nullptr)
    return false;
  return bypass(editor, node, editor.transpose(node.input(0), *order));
}

/// A Reshape needs no computed target where each length is fixed, or stays on its axis, or is left open.
bool fix_target(Editor& editor, Node& node, const Lengths& shape) {
  const Lengths* input = editor.shapes.of(node.input(0));
  const Lengths* given = editor.shapes.content(node.input(1));
  if (!node.is("Reshape") || input == nullptr || given == nullptr || node.input(1)->constant) return false;
  Integers target;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::int64_t number = shape[axis].number().value_or(0); number > 0) {
      target.push_back(number);
    } else if (axis < input->size() && shape[axis] == (*input)[axis]) {
      target.push_back(0);
    } else if ((*given)[axis] == -1) {
      target.push_back(-1);
    } else {
      return false;
    }
  }
  editor.model.become(node, "Reshape", {node.input(0), editor.list(target)});
  return true;
}

bool shorten_views(Editor& editor, Node& node) {
  const Lengths* shape = editor.shapes.of(node.output());
  if (!is_view(&node) || shape == nullptr) return false;
  if (Value* same = editor.find_view(node.input(0), *shape)) return bypass(editor, node, same);
  Integers target;
  for (const Length& length : *shape) target.push_back(length.number().value_or(-1));
  if (!is_view(node.parent(0)) || std::ranges::count(target, -1) > 1 || std::ranges::count(target, 0) > 0)
    return fix_target(editor, node, *shape);
  editor.model.become(node, "Reshape", {behind_views(node.input(0)), editor.list(target)});
  return true;
}

}  // namespace

bool simplify(Editor& editor, Node& node) {
  if (!node.domain.empty() || node.outputs.size() != 1 || node.input(0) == nullptr) return false;
  if (recompute_lengths(editor, node) || fold(editor, node)) return true;
  if (Value* input = unchanged_input(editor, node)) return bypass(editor, node, input);
  return merge_transposes(editor, node) || shorten_views(editor, node);
}

}  // namespace bitgauge::passes::fusion
