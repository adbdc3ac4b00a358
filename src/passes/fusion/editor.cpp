#include "passes/fusion/editor.h"

#include <algorithm>
#include <cmath>

#include "ir/operators.h"

namespace bitgauge::passes::fusion {

using ir::Node;
using ir::Value;

Value* Editor::add(const std::string& op_type, const std::vector<Value*>& inputs,
                   std::vector<ir::Attribute> attributes) {
  return &model.add(graph, op_type, inputs, "t", std::move(attributes));
}

Node& Editor::redefine(Value& result, const std::string& name, const std::string& op_type,
                       const std::vector<Value*>& inputs) {
  model.detach(result, "unfused");
  if (!result.is_output) model.rename(result, model.unique_name(name));
  return model.add_node(graph, op_type, inputs, result);
}

void Editor::take_over(Node& node, int index, Value& value) {
  model.detach(value, "unfused");
  model.set_output(node, index, &value);
}

void Editor::make_runtime_operator(Node& node) {
  node.domain = ir::microsoft_domain;
  model.header.opsets.try_emplace(node.domain, 1);
  for (Value* output : node.outputs) {
    if (output != nullptr) output->type = ir::onnx_type_of(DType::float32);
  }
}

Value* Editor::list(const Integers& numbers) { return &model.add_constant("c", ir::Constant::list(numbers)); }

Value* Editor::number(float value) { return &model.add_constant("c", ir::Constant::of(Floats{{}, {value}})); }

Value* Editor::compute(const Length& length) { return compute(length, false); }

Value* Editor::compute(const Length& length, bool as_list) {
  const auto constant = [&](std::int64_t value) {
    return as_list ? list({value})
                   : &model.add_constant("c", ir::Constant::of(TensorView(&value, DType::int64, {})));
  };
  Value* sum = nullptr;
  // Backwards, so that a plain number comes last, and `total - 1` shares the nodes of `total`.
  for (auto term = length.terms().rbegin(); term != length.terms().rend(); ++term) {
    const auto& [symbols, factor] = *term;
    Value* product = factor != 1 || symbols.empty() ? constant(factor) : nullptr;
    for (const int symbol : symbols) {
      const auto [input, axis] = shapes.origin(symbol);
      Value* const axis_length = add("Gather", {add("Shape", {input}), constant(axis)});
      product = product != nullptr ? add("Mul", {product, axis_length}) : axis_length;
    }
    sum = sum != nullptr ? add("Add", {sum, product}) : product;
  }
  return sum != nullptr ? sum : constant(0);
}

Value* Editor::compute_list(const Lengths& lengths) {
  if (lengths.empty()) return list({});
  std::vector<Value*> elements;
  for (const Length& length : lengths) elements.push_back(compute(length, true));
  return elements.size() == 1 ? elements[0] : add("Concat", elements, {{"axis", std::int64_t{0}}});
}

Value* Editor::transpose(Value* value, Integers order) {
  const auto* earlier = comes_from(value, "Transpose") ? value->producer->find<Integers>("perm") : nullptr;
  if (earlier != nullptr && std::ranges::is_permutation(*earlier, order)) {
    for (std::int64_t& axis : order) axis = (*earlier)[settle_axis(axis, order.size())];
    value = value->producer->input(0);
  }
  return std::ranges::is_sorted(order) ? value : add("Transpose", {value}, {{"perm", order}});
}

Value* Editor::find_view(Value* value, const Lengths& shape) {
  Value* found = nullptr;
  for (;; value = value->producer->input(0)) {
    if (const Lengths* own = shapes.of(value); own != nullptr && *own == shape) found = value;
    if (!is_view(value->producer)) return found;
  }
}

bool is_view(const Node* node) {
  return node != nullptr && node->is_any({"Flatten", "Reshape", "Squeeze", "Unsqueeze"});
}

Value* behind_views(Value* value) {
  while (is_view(value->producer)) value = value->producer->input(0);
  return value;
}

bool comes_from(const Value* value, std::string_view op_type) {
  return value != nullptr && value->producer != nullptr && value->producer->is(op_type) &&
         value->producer->output() == value;
}

float scalar_of(const Value* value) {
  const ir::Constant* constant = value != nullptr ? value->float32() : nullptr;
  return constant != nullptr && constant->shape.size() <= 1 ? value->scalar().value_or(NAN) : NAN;
}

Value* unscaled(Value* value, double& factor) {
  while (comes_from(value, "Mul") || comes_from(value, "Div")) {
    const Node& node = *value->producer;
    const int side = node.is("Mul") && !std::isnan(scalar_of(node.input(0))) ? 0 : 1;
    const float number = scalar_of(node.input(side));
    if (std::isnan(number)) break;
    factor = node.is("Mul") ? factor * number : factor / number;
    value = node.input(1 - side);
  }
  return value;
}

}  // namespace bitgauge::passes::fusion
