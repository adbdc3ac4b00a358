// From a program to CUDA C++.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/fail.h"
#include "elementwise/cuda/cuda.h"
#include "elementwise/cuda/skeleton.h"

namespace bitgauge::elementwise {
namespace {

/// A longer body is called, since a copy for each lane of each kernel would take minutes to compile.
constexpr std::size_t most_inlined_nodes = 200;

std::string literal(double value) {
  if (std::isfinite(value)) return fmt::format("(real){:#}", value);
  return fmt::format("(real)reinterpret<double>({:#x}ULL)", std::bit_cast<std::uint64_t>(value));
}

/// The arithmetic that the CPU does for the same exponent, so that the two agree to the bit.
std::optional<std::string> small_power(const std::string& x, const Node& exponent) {
  const double count = std::abs(exponent.value);
  if (exponent.kind != Node::Kind::constant || count != std::trunc(count) || count < 1 || count > 4) {
    return std::nullopt;
  }
  if (exponent.value == 4) return fmt::format("({0} * {0}) * ({0} * {0})", x);
  std::string text = exponent.value > 0 ? x : "1 / " + x;
  for (int k = 1; k < count; ++k) text.append(exponent.value > 0 ? " * " : " / ").append(x);
  return text;
}

/// The C operator for `op`, or nothing if it is a function.
std::string_view symbol_of(Op op) {
  // clang-format off
  switch (op) {
    case Op::negate: case Op::subtract: return "-";
    case Op::logical_not: return "!";
    case Op::add: return "+";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::logical_and: return "&&";
    case Op::logical_or: return "||";
    default: return "";
  }
  // clang-format on
}

std::string expression(const Program& program, const Node& node, DType arithmetic) {
  if (node.kind == Node::Kind::constant) return literal(node.value);
  std::vector<std::string> operands;
  for (const Id id : node.operands()) operands.push_back(fmt::format("v{}", id));
  if (node.op == Op::select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (node.op == Op::detach) return operands[0];
  const std::string_view suffix = arithmetic == DType::float32 ? "f" : "";
  if (node.op == Op::sigmoid) return fmt::format("1 / (1 + exp{}(-{}))", suffix, operands[0]);
  if (const std::string_view symbol = symbol_of(node.op); !symbol.empty()) {
    return arity(node.op) == 1 ? fmt::format("{}{}", symbol, operands[0])
                               : fmt::format("{} {} {}", operands[0], symbol, operands[1]);
  }
  if (node.op == Op::power) {
    if (const auto product = small_power(operands[0], program.nodes[node.slots[1]])) return *product;
  }
  const std::string_view function = node.op == Op::abs     ? "fabs"
                                    : node.op == Op::round ? "rint"
                                    : node.op == Op::power ? "pow"
                                                           : name_of(node.op);
  return fmt::format("{}{}({})", function, suffix, fmt::join(operands, ", "));
}

std::string body_of(const Program& program, DType arithmetic) {
  std::string text;
  for (std::size_t id = program.arguments.size(); id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    text += fmt::format("  const {} v{} = {};\n", node.is_condition() ? "bool" : "real", id,
                        expression(program, node, arithmetic));
  }
  for (int k = 0; k < program.result_count(); ++k)
    text += fmt::format("  results[{}] = v{};\n", k, program.results[k]);
  return text;
}

/// Writes the lines that differ from operand to operand. Operand k is the member `operands.xk`.
class OperandWriter {
 public:
  OperandWriter(const Program& program, const Signature& signature)
      : operands_(signature.operands), arguments_(program.argument_count()) {}

  /// One of the patterns for each operand, in which {0} is its index, {1} its type, and {2} its index among
  /// the results.
  struct Patterns {
    std::string_view input, output, number, sum;
  };
  std::string each(const Patterns& patterns) const {
    std::string text;
    for (int k = 0; k < std::ssize(operands_); ++k) text += fill(patterns, k);
    return text;
  }

  /// One call of the body, for the lane `lane`.
  std::string step() const {
    std::string text = fmt::format("      real results[{}];\n      body(", operands_.size() - arguments_);
    for (int k = 0; k < arguments_; ++k)
      text += fill({.input = "widen(x{0}.at[lane]), ", .number = "operands.x{0}, "}, k);
    text += "results);\n";
    for (int k = arguments_; k < std::ssize(operands_); ++k) {
      text += fill({.output = "      narrow(x{0}.at[lane], results[{2}]);\n",
                    .sum = "      x{0}[lane] += results[{2}];\n"},
                   k);
    }
    return text;
  }

 private:
  std::string fill(const Patterns& patterns, int k) const {
    const Operand& operand = operands_[k];
    std::string_view pattern = k < arguments_ ? patterns.input : patterns.output;
    if (operand.kind == Operand::Kind::number) pattern = patterns.number;
    if (operand.kind == Operand::Kind::sum) pattern = patterns.sum;
    return fmt::format(fmt::runtime(pattern), k, name_of(operand.dtype), k - arguments_);
  }

  const std::vector<Operand>& operands_;
  int arguments_;
};

}  // namespace

int pack_width(const Signature& signature) {
  std::size_t narrowest = sizeof(double);
  for (const Operand& operand : signature.operands) {
    if (operand.kind == Operand::Kind::tensor) narrowest = std::min(narrowest, size_of(operand.dtype));
  }
  return static_cast<int>(16 / narrowest);
}

bool has_sums(const Signature& signature) {
  return std::ranges::count(signature.operands, Operand::Kind::sum, &Operand::kind) > 0;
}

std::string cuda_source(const Program& program, const Signature& signature) {
  const OperandWriter writer(program, signature);
  std::string parameters;
  for (int k = 0; k < program.argument_count(); ++k) parameters += fmt::format("real v{}, ", k);
  const std::string pattern =
      std::string(skeleton::function).append(has_sums(signature) ? skeleton::fold : skeleton::dense);
  constexpr std::string_view pack = "  Pack<{1}, n> x{0};\n";
  using fmt::arg;
  return std::string(skeleton::prelude) +
         fmt::format(
             fmt::runtime(pattern), arg("real", name_of(signature.arithmetic)),
             arg("operand_count", signature.operands.size()), arg("width", pack_width(signature)),
             arg("batch", int{dense_batch}), arg("max_rank", int{Dims::max_rank}),
             arg("body_linkage", program.nodes.size() > most_inlined_nodes ? "OUTLINE" : "INLINE"),
             arg("parameters", parameters + "real* results"),
             arg("body", body_of(program, signature.arithmetic)),
             arg("members", writer.each({.input = "  const {1}* x{0};\n",
                                         .output = "  {1}* x{0};\n",
                                         .number = "  double x{0};\n",
                                         .sum = "  double* x{0};\n"})),
             arg("values", writer.each({.input = pack, .output = pack, .sum = "  double x{0}[n] = {{}};\n"})),
             arg("reads", writer.each({.input = "    load(x{0}, operands.x{0} + place.offset({0}), "
                                                "place.repeats({0}));\n"})),
             arg("step", writer.step()),
             arg("writes", writer.each({.output = "    if (operands.x{0}) "
                                                  "store(operands.x{0} + place.offset({0}), x{0});\n"})),
             arg("hand_ins", writer.each({.sum = "    if (operands.x{0}) hand_in(operands.x{0}, values.x{0}, "
                                                 "worker, layout.lanes_apart);\n"})));
}

}  // namespace bitgauge::elementwise
