// x / 2 * (1 + erf(x / sqrt(2))), and the same with tanh(sqrt(2 / pi) * (x + 0.044715 * x³)), in whatever
// order they are multiplied out.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;
/// The factors of 1, x, x² and x³. Those of anything that is no cubic are NaN.
using Cubic = std::array<double, 4>;

constexpr double slope = 0.7978845608;
constexpr Cubic gelu_argument{0, slope, 0, 0.044715 * slope};
constexpr Cubic no_cubic{NAN, NAN, NAN, NAN};
constexpr int deepest_spelling = 6;

bool is_near(double value, double wanted) { return std::abs(value - wanted) <= 1e-6 * wanted; }

Cubic times(const Cubic& left, const Cubic& right) {
  Cubic product{};
  for (std::size_t i = 0; i < left.size(); ++i) {
    for (std::size_t j = 0; j < right.size(); ++j) {
      if (i + j < product.size()) product[i + j] += left[i] * right[j];
      if (i + j >= product.size() && left[i] * right[j] != 0) return no_cubic;
    }
  }
  return product;
}

Cubic as_cubic(const Value* value, const Value* x, int depth) {
  if (value == x) return {0, 1};
  const Node* node = value->producer;
  if (node == nullptr) return {scalar_of(value)};
  if (depth == 0 || !node->is_any({"Add", "Mul", "Pow"})) return no_cubic;
  Cubic left = as_cubic(node->input(0), x, depth - 1);
  if (node->is("Pow")) return node->input(1)->scalar() == 3.0F ? times(left, times(left, left)) : no_cubic;
  const Cubic right = as_cubic(node->input(1), x, depth - 1);
  if (node->is("Mul")) return times(left, right);
  std::ranges::transform(left, right, left.begin(), std::plus());
  return left;
}

/// The operator that has this gate, or null.
const char* operator_for(const Value* gate, const Value* x) {
  if (!comes_from(gate, "Add")) return nullptr;
  const Node& sum = *gate->producer;
  const int side = sum.input(0)->constant ? 0 : 1;
  if (scalar_of(sum.input(side)) != 1) return nullptr;
  if (comes_from(sum.input(1 - side), "Erf")) {
    double factor = 1;
    const bool fits =
        unscaled(sum.parent(1 - side)->input(0), factor) == x && is_near(factor, 1 / std::numbers::sqrt2);
    return fits ? "Gelu" : nullptr;
  }
  const bool fits = comes_from(sum.input(1 - side), "Tanh") &&
                    std::ranges::equal(as_cubic(sum.parent(1 - side)->input(0), x, deepest_spelling),
                                       gelu_argument, is_near);
  return fits ? "FastGelu" : nullptr;
}

}  // namespace

bool fuse_gelu(Editor& editor, Node& node) {
  if (!node.is("Mul") || node.output()->dtype() != DType::float32) return false;
  double outer = 1;
  const Value* product = unscaled(node.output(), outer);
  if (!comes_from(product, "Mul")) return false;
  for (const int side : {0, 1}) {
    double factor = outer;
    Value* const x = unscaled(product->producer->input(side), factor);
    const Value* gate = unscaled(product->producer->input(1 - side), factor);
    const char* const op_type = operator_for(gate, x);
    if (factor != 0.5 || op_type == nullptr) continue;
    editor.make_runtime_operator(editor.redefine(*node.output(), "gelu", op_type, {x}));
    return true;
  }
  return false;
}

}  // namespace bitgauge::passes::fusion
