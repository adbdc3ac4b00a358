// The flat scalar IR from which both targets are generated.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitgauge/elementwise.h"

namespace bitgauge::elementwise {

/// An index into a list of nodes.
using Id = int;

constexpr int arity(Op op) { return op < Op::add ? 1 : op < Op::select ? 2 : 3; }
/// Whether it takes a reduction of its argument and a polynomial.
constexpr bool is_transcendental(Op op) { return (op >= Op::exp && op <= Op::erfc) || op == Op::atan2; }
constexpr bool gives_condition(Op op) { return op == Op::logical_not || (op >= Op::less && op < Op::select); }
constexpr bool takes_condition(Op op, int operand) {
  return op == Op::logical_not || op == Op::logical_and || op == Op::logical_or ||
         (op == Op::select && operand == 0);
}

std::string_view name_of(Op op);
std::optional<Op> op_named(std::string_view name);

struct Node {
  enum class Kind : std::uint8_t { argument, constant, operation };

  Kind kind = Kind::operation;
  /// Never one that `Graph::expand` rewrites into others.
  Op op = Op::negate;
  std::array<Id, 3> slots{};
  double value = 0;

  bool is(Op wanted) const { return kind == Kind::operation && op == wanted; }
  bool is_any(std::initializer_list<Op> wanted) const {
    return kind == Kind::operation && std::ranges::count(wanted, op) > 0;
  }
  bool is_condition() const { return kind == Kind::operation && gives_condition(op); }
  std::span<const Id> operands() const {
    return std::span(slots).first(kind == Kind::operation ? arity(op) : 0);
  }
};

/// The arguments are the first nodes, and every node follows its operands. Conditions and numbers are
/// distinct types here; results and constants are numbers.
struct Program {
  std::string name;
  std::vector<std::string> arguments;
  std::vector<Node> nodes;
  std::vector<Id> results;

  int argument_count() const { return static_cast<int>(arguments.size()); }
  int result_count() const { return static_cast<int>(results.size()); }
};

/// What tests and the Python front end ask, and users need not.
struct Internals {
  /// How many kernels have been compiled for it so far.
  static int kernel_count(const Function& function);
  /// Whether it is a comparison, logic on such, or a constant that one could have folded to.
  static bool is_condition(Value value);
};

std::string to_text(const Program& program);
Program from_text(std::string_view text);

/// See Function::gradient.
Program differentiate(const Program& program, const std::vector<int>& arguments,
                      const std::vector<int>& results);

}  // namespace bitgauge::elementwise
