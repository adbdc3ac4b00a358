#include "elementwise/overflow.h"

#include <algorithm>
#include <limits>

namespace bitgauge::elementwise {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A limit is taken from here on, a little before float32 overflows, since derivatives overflow sooner.
constexpr double huge = 0x1p120;
/// Beside that, a term below this is lost in rounding, in float64 too.
constexpr double negligible = 0x1p60;

/// A way to read a node as `factor * exponential + rest`.
struct Growth {
  Id exponential, factor, rest;
};

std::vector<Growth> growths_of(Graph& graph, Id id) {
  const Node node = graph.program().nodes[id];
  if (node.is(Op::exp)) return {{id, graph.constant(1), graph.constant(0)}};
  if (!node.is(Op::add) && !node.is(Op::subtract) && !node.is(Op::multiply)) return {};

  std::vector<Growth> growths;
  for (const int side : {0, 1}) {
    const Id term = node.slots[side];
    const Id other = node.slots[1 - side];
    if (!graph.program().nodes[term].is(Op::exp)) continue;
    if (node.is(Op::multiply)) {
      growths.push_back({term, other, graph.constant(0)});
    } else {
      growths.push_back({term, graph.constant(node.is(Op::subtract) && side == 1 ? -1 : 1), other});
    }
  }
  return growths;
}

Id is_dominant(Graph& graph, const Growth& growth) {
  const Id is_huge = graph.apply(Op::less, graph.constant(huge), growth.exponential);
  const Id is_alone = graph.apply(Op::less, graph.apply(Op::abs, growth.rest), graph.constant(negligible));
  return graph.apply(Op::logical_and, is_huge, is_alone);
}

Id logarithm(Graph& graph, Op op, Id operand) {
  const Node node = graph.program().nodes[operand];
  if (op == Op::log && node.is(Op::divide) && graph.constant_of(node.slots[0]) == 1 &&
      !growths_of(graph, node.slots[1]).empty()) {
    return graph.apply(Op::negate, logarithm(graph, op, node.slots[1]));
  }
  Id result = graph.apply(op, operand);
  for (const Growth& growth : growths_of(graph, operand)) {
    if (graph.constant_of(growth.factor) != 1) continue;
    const Id exponent = graph.program().nodes[growth.exponential].slots[0];
    result = graph.apply(Op::select, is_dominant(graph, growth), exponent, result);
  }
  return result;
}

Id quotient(Graph& graph, Id dividend, Id divisor) {
  Id result = graph.apply(Op::divide, dividend, divisor);
  for (const Growth& above : growths_of(graph, dividend)) {
    for (const Growth& below : growths_of(graph, divisor)) {
      if (above.exponential != below.exponential) continue;
      const Id first = is_dominant(graph, above);
      const Id both = graph.apply(Op::logical_and, first, is_dominant(graph, below));
      result = graph.apply(Op::select, both, graph.apply(Op::divide, above.factor, below.factor), result);
    }
  }
  return result;
}

}  // namespace

Id apply_with_limits(Graph& graph, Op op, Id a, Id b, Id c) {
  if (op == Op::log || op == Op::log1p) return logarithm(graph, op, a);
  return op == Op::divide ? quotient(graph, a, b) : graph.apply(op, a, b, c);
}

std::vector<bool> reached_by_overflow(const Program& program) {
  std::vector<bool> reached;
  reached.reserve(program.nodes.size());
  for (const Node& node : program.nodes) {
    const bool grows = node.is_any({Op::exp, Op::exp2, Op::expm1, Op::sinh, Op::cosh}) ||
                       (node.is(Op::power) && program.nodes[node.slots[1]].kind != Node::Kind::constant);
    const bool is_bounded = node.is_condition() || node.is_any({Op::tanh, Op::sigmoid, Op::erf, Op::erfc,
                                                                Op::sin, Op::cos, Op::atan2});
    reached.push_back(
        grows || (!is_bounded && std::ranges::any_of(node.operands(), [&](Id id) { return reached[id]; })));
  }
  return reached;
}

Id is_unsaturated(Graph& graph, Id node, const std::vector<bool>& reached) {
  const Node operation = graph.program().nodes[node];
  const bool saturates =
      operation.is_any({Op::divide, Op::power, Op::exp, Op::exp2, Op::expm1, Op::erf, Op::erfc, Op::atan2});
  const Id always = graph.constant(1);
  if (operation.is(Op::tanh) && reached[operation.slots[0]]) {
    return graph.apply(Op::not_equal, graph.apply(Op::abs, node), graph.constant(1));
  }
  if (operation.is(Op::sigmoid) && reached[operation.slots[0]]) {
    const Id below_one = graph.apply(Op::not_equal, node, graph.constant(1));
    return graph.apply(Op::logical_and, below_one, node);
  }
  if (!saturates) return always;

  const auto compare = [&](Op op, Id id) {
    return graph.apply(op, graph.apply(Op::abs, id), graph.constant(infinity));
  };
  Id has_no_infinity = always;
  // An infinite dividend never gives a finite quotient.
  for (const Id operand : operation.operands().subspan(operation.is(Op::divide) ? 1 : 0)) {
    if (reached[operand]) {
      has_no_infinity = graph.apply(Op::logical_and, has_no_infinity, compare(Op::not_equal, operand));
    }
  }
  if (has_no_infinity == always) return always;
  return graph.apply(Op::logical_or, has_no_infinity, graph.apply(Op::logical_not, compare(Op::less, node)));
}

}  // namespace bitgauge::elementwise
