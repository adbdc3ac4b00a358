#include "passes/random_numbers.h"

#include <algorithm>
#include <random>

#include "ir/operators.h"

namespace bitgauge::passes {
namespace {

using ir::Constant;
using ir::Node;
using ir::Value;

/// A prime, so that no two rows of a tensor repeat each other in step.
constexpr std::int64_t table_size = 65521;

std::uint32_t seed_of(const Node& node) {
  const std::string& name = node.output()->name;
  std::seed_seq letters(name.begin(), name.end());
  return std::mt19937(letters)();
}

bool is_in_loop(const Node& node) {
  const Node* owner = node.graph->owner;
  return owner != nullptr && (!owner->is("If") || is_in_loop(*owner));
}

Floats draw_table(const Node& node) {
  std::mt19937 engine(seed_of(node));
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<float> uniform;
  const bool is_normal = node.op_type.starts_with("RandomNormal");
  const float offset = node.number(is_normal ? "mean" : "low", 0);
  const float scale = is_normal ? node.number("scale", 1) : node.number("high", 1) - offset;
  Floats table{{table_size}, std::vector<float>(table_size)};
  for (float& value : table.values) value = offset + scale * (is_normal ? normal(engine) : uniform(engine));
  return table;
}

void read_from_table(ir::Model& model, Node& node) {
  Value& output = *node.output();
  const std::string name = output.name + "_fixed";
  const auto add = [&](const char* op_type, const std::vector<Value*>& inputs,
                       std::vector<ir::Attribute> attributes = {}) {
    return &model.add(*node.graph, op_type, inputs, name, std::move(attributes));
  };
  const auto number = [&](std::int64_t value) {
    return &model.add_constant(name, Constant::of(TensorView(&value, DType::int64, {})));
  };
  const auto* given_shape = node.find<std::vector<std::int64_t>>("shape");
  Value* const shape = given_shape != nullptr ? &model.add_constant(name, Constant::list(*given_shape))
                                              : add("Shape", {node.input(0)});
  // A Reshape takes a length of 0 for that of its input, so such an axis gets one row that Expand drops.
  Value* const filled = add("Max", {shape, number(1)});
  Value* const count = add("Size", {add("Expand", {number(0), filled})});
  Value* const places = add("Mod", {add("Range", {number(0), count, number(1)}), number(table_size)});
  Value* const numbers = add("Gather", {&model.add_constant(name, Constant::of(draw_table(node))), places});
  Value* const drawn = add("Expand", {add("Reshape", {numbers, filled}), shape});
  const int float32 = ir::onnx_type_of(DType::float32);
  const std::int64_t type = node.integer("dtype", output.type != ir::unknown_type ? output.type : float32);
  model.become(node, "Cast", {drawn});
  node.set("to", type);
}

}  // namespace

bool draws_numbers(const Node* node) {
  if (!has(*node, ir::Trait::draws_numbers) || node->output() == nullptr) return false;
  return !node->is("Dropout") || (node->input(2) != nullptr && node->input(2)->scalar() != 0.0F);
}

bool fix_random_numbers(ir::Model& model) {
  std::vector<Node*> nodes = model.nodes();
  std::erase_if(nodes, std::not_fn(draws_numbers));
  bool is_fixed = true;
  for (Node* node : nodes) {
    if (node->op_type.starts_with("Random") && !is_in_loop(*node)) {
      read_from_table(model, *node);
      continue;
    }
    is_fixed = false;
    const std::int64_t seed = seed_of(*node) % table_size;
    node->is("Dropout") ? node->set("seed", seed) : node->set("seed", static_cast<float>(seed));
  }
  if (!nodes.empty()) model.tidy();
  return is_fixed;
}

}  // namespace bitgauge::passes
