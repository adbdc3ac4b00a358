// The rules that Graph applies to each new node. They hold at NaN and the infinities too, which rules out
// such familiar ones as x * 0 = 0 and x + 0 = x (for x = -0).
#include <algorithm>
#include <cmath>
#include <utility>

#include "elementwise/graph.h"

namespace bitgauge::elementwise {
namespace {

std::optional<double> evaluate(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::erfc: return std::erfc(a);
    case Op::exp2: return std::exp2(a);
    case Op::log2: return std::log2(a);
    case Op::tan: return std::tan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::sigmoid: return 1 / (1 + std::exp(-a));
    case Op::detach: return a;
    case Op::logical_not: return a == 0;
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::power: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::fmod: return std::fmod(a, b);
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    default: return std::nullopt;
  }
  // clang-format on
}

/// Whether multiplying by 1 / value is dividing by value, in float32 as well as float64.
bool has_exact_reciprocal(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 120;
}

}  // namespace

std::optional<Id> Graph::fold(const Node& node) {
  const auto a = constant_of(node.slots[0]);
  const auto b = arity(node.op) == 1 ? a : constant_of(node.slots[1]);
  const auto value = a && b ? evaluate(node.op, *a, *b) : std::nullopt;
  return value ? std::optional(constant(*value)) : std::nullopt;
}

std::optional<Id> Graph::expand(Op op, Id a, Id b) {
  switch (op) {
    case Op::sign: {
      const Id positive = apply(Op::less, constant(0), a);
      return apply(Op::subtract, positive, apply(Op::less, a, constant(0)));
    }
    case Op::rsqrt: {
      const Id root = apply(Op::sqrt, a);
      return apply(Op::divide, constant(1), root);
    }
    case Op::atan:
      return apply(Op::atan2, a, constant(1));
    case Op::greater:
      return apply(Op::less, b, a);
    case Op::greater_equal:
      return apply(Op::less_equal, b, a);
    case Op::min:
      return apply(Op::select, apply(Op::less, b, a), b, a);
    case Op::max:
      return apply(Op::select, apply(Op::less, a, b), b, a);
    case Op::modulo:
    case Op::floor_divide: {
      // Both start from the exact remainder: floor(a / b) is wrong wherever a / b rounds up to a whole
      // number.
      const Id zero = constant(0);
      const Id rest = apply(Op::fmod, a, b);
      const Id divisor_negative = apply(Op::less, b, zero);
      const Id rest_positive = apply(Op::less, zero, rest);
      const Id wrong_sign = apply(Op::select, divisor_negative, rest_positive, apply(Op::less, rest, zero));
      if (op == Op::modulo) return apply(Op::select, wrong_sign, apply(Op::add, rest, b), rest);
      const Id truncated = apply(Op::round, apply(Op::divide, apply(Op::subtract, a, rest), b));
      return apply(Op::subtract, truncated, wrong_sign);
    }
    default:
      return std::nullopt;
  }
}

std::optional<Id> Graph::simplify_arithmetic(Op op, Id a, Id b) {
  if (constant_of(a) && (arity(op) == 1 || constant_of(b))) return std::nullopt;
  switch (op) {
    case Op::negate:
      if (program_.nodes[a].is(Op::negate)) return program_.nodes[a].slots[0];
      break;
    case Op::subtract:
      if (is_exactly(b, 0)) return a;
      break;
    case Op::multiply:
      if (constant_of(a)) std::swap(a, b);
      if (is_exactly(b, 1)) return a;
      if (is_exactly(b, -1)) return apply(Op::negate, a);
      break;
    case Op::divide:
      if (const auto divisor = constant_of(b); divisor && has_exact_reciprocal(*divisor)) {
        return apply(Op::multiply, a, constant(1 / *divisor));
      }
      break;
    case Op::power:
      if (constant_of(b) == 0.0) return constant(1);
      if (is_exactly(b, 1)) return a;
      // As in PyTorch and NumPy, although the two differ at -0 and at minus infinity.
      if (is_exactly(b, 0.5)) return apply(Op::sqrt, a);
      break;
    default:
      break;
  }
  return std::nullopt;
}

bool Graph::are_opposite(Id a, Id b) const {
  const Node& later = program_.nodes[std::max(a, b)];
  return later.is(Op::logical_not) && later.slots[0] == std::min(a, b);
}

std::optional<Id> Graph::simplify_logic(Op op, Id a, Id b) {
  if (op == Op::logical_not && program_.nodes[a].is(Op::logical_not)) return program_.nodes[a].slots[0];
  if (op != Op::logical_and && op != Op::logical_or) return std::nullopt;

  const double decisive = op == Op::logical_or ? 1 : 0;
  if (constant_of(a)) std::swap(a, b);
  if (const auto known = constant_of(b)) return *known == decisive ? b : a;
  if (a == b) return a;
  if (are_opposite(a, b)) return constant(decisive);
  if (op == Op::logical_and) return std::nullopt;

  // The two sides of a branch meet again in these, in every derivative.
  const Node left = program_.nodes[a];
  const Node right = program_.nodes[b];
  for (int i = 0; i < 2; ++i) {
    if (left.is(Op::logical_and) && left.slots[i] == b) return b;
    if (right.is(Op::logical_and) && right.slots[i] == a) return a;
    for (int j = 0; j < 2 && left.is(Op::logical_and) && right.is(Op::logical_and); ++j) {
      if (left.slots[i] == right.slots[j] && are_opposite(left.slots[1 - i], right.slots[1 - j])) {
        return left.slots[i];
      }
    }
  }
  return std::nullopt;
}

std::optional<Id> Graph::simplify_select(Id condition, Id a, Id b) {
  if (const auto known = constant_of(condition)) return *known != 0 ? a : b;
  if (a == condition) a = constant(1);
  if (b == condition) b = constant(0);
  if (a == b) return a;
  if (program_.nodes[condition].is(Op::logical_not)) {
    return apply(Op::select, program_.nodes[condition].slots[0], b, a);
  }

  // A choice between truth values is logic.
  const auto is_truth = [&](Id id) {
    return program_.nodes[id].is_condition() || is_exactly(id, 0) || is_exactly(id, 1);
  };
  if (!is_truth(a) || !is_truth(b)) return std::nullopt;
  if (is_exactly(a, 1)) return apply(Op::logical_or, condition, b);
  const Id when_true = apply(Op::logical_and, condition, a);
  return apply(Op::logical_or, when_true, apply(Op::logical_and, apply(Op::logical_not, condition), b));
}

}  // namespace bitgauge::elementwise
