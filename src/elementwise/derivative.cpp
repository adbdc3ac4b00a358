// Reverse-mode differentiation, from IR to more IR.
//
// Both sides of a branch are always computed, so the side not taken may hold NaN, and passing it a gradient
// of 0 would give 0 * NaN. Instead each gradient travels with the condition under which it counts, and is
// replaced by 0 with a select wherever paths join.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/fail.h"
#include "elementwise/graph.h"
#include "elementwise/overflow.h"

namespace bitgauge::elementwise {
namespace {

/// The gradient `value * scale` where `live` holds, and 0 elsewhere. Keeping the constant apart lets factors
/// cancel: the derivative of x^3 / 3 has neither a 3 nor a division.
struct Adjoint {
  Id live;
  Id value;
  double scale = 1;
  bool masked = false;  ///< Whether `value` is itself 0 wherever `live` fails.
};

/// Products of such factors are far from overflow in float32.
bool is_moderate(double factor) { return std::abs(factor) >= 0x1p-12 && std::abs(factor) <= 0x1p12; }

class Backward {
 public:
  explicit Backward(Graph& graph) : graph_(graph), adjoints_(graph.program().nodes.size()) {}

  void send(Id node, const Adjoint& adjoint) {
    std::optional<Adjoint>& total = adjoints_[node];
    if (graph_.constant_of(node)) return;
    if (!total) {
      total = adjoint;
    } else if (total->live == adjoint.live) {
      const Id earlier = scaled(*total);
      total = Adjoint{adjoint.live, graph_.apply(Op::add, earlier, scaled(adjoint))};
    } else {
      const Id earlier = resolved(*total);
      total = Adjoint{graph_.apply(Op::logical_or, total->live, adjoint.live),
                      graph_.apply(Op::add, earlier, resolved(adjoint)), 1, true};
    }
  }

  void sweep() {
    const std::vector<bool> reached = reached_by_overflow(graph_.program());
    for (Id id = static_cast<Id>(adjoints_.size()) - 1; id >= 0; --id) {
      const Node node = graph_.program().nodes[id];
      std::optional<Adjoint> adjoint = adjoints_[id];
      if (!adjoint || node.kind != Node::Kind::operation) continue;
      if (const Id sloped = is_unsaturated(graph_, id, reached); !graph_.constant_of(sloped)) {
        adjoint = where(sloped, *adjoint);
      }
      if (arity(node.op) == 1) {
        if (const auto through = unary(node.op, node.slots[0], id, *adjoint)) send(node.slots[0], *through);
      } else {
        branch_out(node, id, *adjoint);
      }
    }
  }

  Id gradient_of(Id node) {
    const std::optional<Adjoint>& adjoint = adjoints_[node];
    return adjoint ? resolved(*adjoint) : number(0);
  }

 private:
  Id number(double value) { return graph_.constant(value); }
  Id scaled(const Adjoint& g) { return graph_.apply(Op::multiply, g.value, number(g.scale)); }
  Id resolved(const Adjoint& g) {
    const Id value = scaled(g);
    return g.masked ? value : graph_.apply(Op::select, g.live, value, number(0));
  }
  Adjoint where(Id condition, const Adjoint& g) {
    return {graph_.apply(Op::logical_and, g.live, condition), g.value, g.scale};
  }

  /// `op` is multiply or divide.
  Adjoint combine(Op op, const Adjoint& g, Id factor) {
    if (const auto known = graph_.constant_of(factor)) {
      const double scale = op == Op::multiply ? g.scale * *known : g.scale / *known;
      if (is_moderate(scale)) return {g.live, g.value, scale};
    }
    return {g.live, graph_.apply(op, g.value, factor), g.scale};
  }
  Adjoint times(const Adjoint& g, Id factor) { return combine(Op::multiply, g, factor); }
  Adjoint over(const Adjoint& g, Id divisor) { return combine(Op::divide, g, divisor); }
  static Adjoint negated(const Adjoint& g) { return {g.live, g.value, -g.scale}; }

  /// The gradient for x, where y = op(x).
  std::optional<Adjoint> unary(Op op, Id x, Id y, const Adjoint& g) {
    switch (op) {
      case Op::negate:
        return negated(g);
      case Op::abs: {
        const Id negative = graph_.apply(Op::less, x, number(0));
        const Id value = graph_.apply(Op::select, negative, graph_.apply(Op::negate, g.value), g.value);
        return where(x, {g.live, value, g.scale});
      }
      case Op::sqrt:
        return over(times(g, number(0.5)), y);
      case Op::exp:
      case Op::expm1:
        return times(g, graph_.apply(Op::exp, x));
      case Op::exp2:
        return times(times(g, number(std::numbers::ln2)), y);
      case Op::log:
        return over(g, x);
      case Op::log2:
        return over(times(g, number(std::numbers::log2e)), x);
      case Op::log1p:
        return over(g, graph_.apply(Op::add, x, number(1)));
      case Op::sin:
        return times(g, graph_.apply(Op::cos, x));
      case Op::cos:
        return times(negated(g), graph_.apply(Op::sin, x));
      case Op::tan: {
        const Id square = graph_.apply(Op::multiply, y, y);
        return times(g, graph_.apply(Op::add, square, number(1)));
      }
      case Op::sinh:
        return times(g, graph_.apply(Op::cosh, x));
      case Op::cosh:
        return times(g, graph_.apply(Op::sinh, x));
      case Op::sigmoid: {
        const Adjoint partial = times(g, graph_.apply(Op::subtract, number(1), y));
        return times(partial, y);
      }
      case Op::tanh: {
        const Id square = graph_.apply(Op::multiply, y, y);
        return times(g, graph_.apply(Op::subtract, number(1), square));
      }
      case Op::erf:
      case Op::erfc: {
        const Id bell = graph_.apply(Op::exp, graph_.apply(Op::negate, graph_.apply(Op::multiply, x, x)));
        return times(times(g, number((op == Op::erf ? 2 : -2) * std::numbers::inv_sqrtpi)), bell);
      }
      default:  // The roundings are flat, and `detach` counts as flat.
        return std::nullopt;
    }
  }

  void branch_out(const Node& node, Id y, const Adjoint& g) {
    const auto [a, b, c] = node.slots;
    switch (node.op) {
      case Op::add:
      case Op::subtract:
        send(a, g);
        send(b, node.op == Op::add ? g : negated(g));
        break;
      case Op::multiply:
        if (a == b) return send(a, times(times(g, number(2)), a));
        if (!graph_.constant_of(a)) send(a, times(g, b));
        if (!graph_.constant_of(b)) send(b, times(g, a));
        break;
      case Op::divide:
        send(a, over(g, b));
        if (!graph_.constant_of(b)) send(b, times(negated(over(g, b)), y));
        break;
      case Op::power:
        power(a, b, y, g);
        break;
      case Op::atan2: {
        const Id square = graph_.apply(Op::multiply, a, a);
        const Id radius = graph_.apply(Op::add, square, graph_.apply(Op::multiply, b, b));
        const Adjoint partial = where(radius, over(g, radius));
        send(a, times(partial, b));
        if (!graph_.constant_of(b)) send(b, times(negated(partial), a));
        break;
      }
      case Op::fmod: {
        const Id quotient = graph_.apply(Op::divide, graph_.apply(Op::subtract, a, y), b);
        send(a, g);
        send(b, times(negated(g), graph_.apply(Op::round, quotient)));
        break;
      }
      case Op::select:
        send(b, where(a, g));
        send(c, where(graph_.apply(Op::logical_not, a), g));
        break;
      default:
        break;
    }
  }

  /// As in PyTorch, x^0 is flat in x even at 0, and 0^y is flat in y from 0 on.
  void power(Id base, Id exponent, Id y, const Adjoint& g) {
    const Id lower = graph_.apply(Op::power, base, graph_.apply(Op::subtract, exponent, number(1)));
    send(base, where(exponent, times(times(g, exponent), lower)));
    if (graph_.constant_of(exponent)) return;
    const Id sloped = graph_.apply(Op::logical_or, base, graph_.apply(Op::less, exponent, number(0)));
    const Adjoint partial = times(g, y);
    send(exponent, where(sloped, times(partial, graph_.apply(Op::log, base))));
  }

  Graph& graph_;
  std::vector<std::optional<Adjoint>> adjoints_;
};

void check_indices(const Program& program, const std::vector<int>& indices, int count,
                   std::string_view what) {
  if (indices.empty()) fail<ValueError>("{}: a gradient needs at least one {}", program.name, what);
  for (const int index : indices) {
    if (index < 0 || index >= count) {
      fail<ValueError>("{}: there is no {} {}; the function has {}", program.name, what, index, count);
    }
  }
}

}  // namespace

Program differentiate(const Program& program, const std::vector<int>& arguments,
                      const std::vector<int>& results) {
  check_indices(program, arguments, program.argument_count(), "argument");
  check_indices(program, results, program.result_count(), "result");
  std::vector<std::string> names = program.arguments;
  while (names.size() < program.arguments.size() + results.size()) {
    names.push_back(fmt::format("gradient{}", names.size()));
  }
  Graph graph(program.name + ".backward", std::move(names));
  std::vector<Id> originals(program.arguments.size());
  std::iota(originals.begin(), originals.end(), 0);
  const std::vector<Id> ids = graph.splice(program, originals);

  Backward backward(graph);
  Id incoming = program.argument_count();
  for (const int result : results)
    backward.send(ids[program.results[result]], {graph.constant(1), incoming++});
  backward.sweep();

  std::vector<Id> gradients(arguments.size());
  std::ranges::transform(arguments, gradients.begin(),
                         [&](int index) { return backward.gradient_of(index); });
  return graph.finish(gradients);
}

}  // namespace bitgauge::elementwise
