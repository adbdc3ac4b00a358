#include <algorithm>

#include "passes/fusion/shapes.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using Result = std::optional<Lengths>;

bool is_integer(std::int64_t type) {
  return type == ir::onnx_type_of(DType::int64) || type == ir::onnx_type_of(DType::int32);
}

Result stretch_of(const Lengths& list, const Length& start, std::int64_t count) {
  const std::int64_t first = place_on_axis(start, std::ssize(list)).value_or(-1).number().value_or(-1);
  if (first < 0 || first + count > std::ssize(list)) return std::nullopt;
  return Lengths(list.begin() + first, list.begin() + first + count);
}

Result filled(const Node& node, std::int64_t count) {
  const auto* value = node.find<ir::Constant>("value");
  if (value == nullptr || !value->is_readable() || element_count(value->shape) != 1) return std::nullopt;
  if (!is_integer(value->type) && value->type != ir::onnx_type_of(DType::boolean)) return std::nullopt;
  return Lengths(count, value->integers()[0]);
}

Result gathered(const Lengths& list, const Lengths& indices) {
  Lengths content;
  for (const Length& index : indices) {
    const int at = settle_axis(index.number().value_or(std::ssize(list)), list.size());
    if (at < 0) return std::nullopt;
    content.push_back(list[at]);
  }
  return content;
}

std::optional<Length> element(const Node& node, const Lengths& operands) {
  if (node.is("Where") && operands.size() == 3 && operands[0].number())
    return operands[operands[0] == 0 ? 2 : 1];
  if (operands.size() != 2) return std::nullopt;
  const Length& left = operands[0];
  const Length& right = operands[1];
  if (node.is("Add")) return left + right;
  if (node.is("Sub")) return left - right;
  if (node.is("Mul")) return left * right;
  if (node.is("Equal") && left == right) return 1;
  if (node.is("Equal") && (left.is_at_least(right + 1) || right.is_at_least(left + 1))) return 0;
  const std::int64_t divisor = right.number().value_or(0);
  if (!node.is("Div") || divisor < 1) return std::nullopt;
  if (const std::optional<std::int64_t> number = left.number()) return *number / divisor;
  return left.divided_by(divisor);
}

Result elementwise(const Node& node, const std::vector<const Lengths*>& inputs, std::int64_t count) {
  Lengths content;
  for (std::int64_t at = 0; at < count; ++at) {
    Lengths operands;
    for (const Lengths* input : inputs) {
      if (input->size() != 1 && std::ssize(*input) != count) return std::nullopt;
      operands.push_back((*input)[input->size() == 1 ? 0 : at]);
    }
    const std::optional<Length> result = element(node, operands);
    if (!result) return std::nullopt;
    content.push_back(*result);
  }
  return content;
}

}  // namespace

std::optional<Lengths> infer_content(Shapes& shapes, ir::Value& value, const Lengths& shape) {
  const Node& node = *value.producer;
  const std::int64_t count = shape.empty() ? 1 : shape[0].number().value_or(0);
  if (node.is("Shape")) return stretch_of(*shapes.of(node.input(0)), node.integer("start", 0), count);
  if (node.is("ConstantOfShape")) return filled(node, count);

  std::vector<const Lengths*> inputs;
  for (ir::Value* input : node.inputs) {
    if (input == nullptr) continue;
    if (inputs.emplace_back(shapes.content(input)) == nullptr) return std::nullopt;
  }
  const Lengths& first = *inputs[0];
  if (node.is_any({"Identity", "Reshape", "Squeeze", "Unsqueeze"})) return first;
  if (node.is("Cast")) {
    // A narrower type would wrap a number such as "to the end".
    const bool widens = node.integer("to", 0) == ir::onnx_type_of(DType::int64);
    return widens ? Result(first) : std::nullopt;
  }
  if (node.is("Neg")) {
    Lengths content = first;
    for (Length& length : content) length = length * -1;
    return content;
  }
  if (node.is("Gather")) return gathered(first, *inputs[1]);
  // Its length is known, so its step is 1.
  if (node.is("Slice")) return stretch_of(first, inputs[1]->front(), count);
  if (!node.is("Concat")) return elementwise(node, inputs, count);
  Lengths content;
  for (const Lengths* input : inputs) content.insert(content.end(), input->begin(), input->end());
  return content;
}

}  // namespace bitgauge::passes::fusion
