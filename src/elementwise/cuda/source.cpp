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
  return fmt::format("{}{}({})", function, arithmetic == DType::float32 ? "f" : "",
                     fmt::join(operands, ", "));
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

  /// Enough elements that the narrowest tensor has 16 bytes.
  std::size_t width() const {
    std::size_t narrowest = sizeof(double);
    for (const Operand& operand : operands_) {
      if (operand.kind == Operand::Kind::tensor) narrowest = std::min(narrowest, size_of(operand.dtype));
    }
    return 16 / narrowest;
  }

  /// One of the patterns for each operand, in which {0} is its index and {1} its type.
  struct Patterns {
    std::string_view input, output, number, sum;
  };
  std::string each(const Patterns& patterns) const {
    std::string text;
    for (int k = 0; k < std::ssize(operands_); ++k) text += fill(patterns, k);
    return text;
  }

  /// One call of the body. `element` and `total` are patterns for where a tensor's element and a sum's total
  /// are.
  std::string step(std::string_view indent, std::string_view element, std::string_view total) const {
    std::string text = fmt::format("{0}real results[{1}];\n{0}body(", indent, operands_.size() - arguments_);
    const std::string widened = fmt::format("widen({}), ", element);
    for (int k = 0; k < arguments_; ++k) text += fill({.input = widened, .number = "operands.x{0}, "}, k);
    text += "results);\n";
    for (int k = arguments_; k < std::ssize(operands_); ++k) {
      const std::string start = fill(
          {.output = fmt::format("narrow({}", element), .sum = fmt::format("sum{{0}}.add({}", total)}, k);
      text += fmt::format("{}{}, results[{}]);\n", indent, start, k - arguments_);
    }
    return text;
  }

 private:
  std::string fill(const Patterns& patterns, int k) const {
    const Operand& operand = operands_[k];
    std::string_view pattern = k < arguments_ ? patterns.input : patterns.output;
    if (operand.kind == Operand::Kind::number) pattern = patterns.number;
    if (operand.kind == Operand::Kind::sum) pattern = patterns.sum;
    return fmt::format(fmt::runtime(pattern), k, name_of(operand.dtype));
  }

  const std::vector<Operand>& operands_;
  int arguments_;
};

}  // namespace

std::string cuda_source(const Program& program, const Signature& signature) {
  const OperandWriter writer(program, signature);
  std::string parameters;
  for (int k = 0; k < program.argument_count(); ++k) parameters += fmt::format("real v{}, ", k);
  using fmt::arg;
  return std::string(skeleton::prelude) +
         fmt::format(
             fmt::runtime(skeleton::kernels), arg("real", name_of(signature.arithmetic)),
             arg("operand_count", signature.operands.size()), arg("width", writer.width()),
             arg("max_rank", int{Dims::max_rank}), arg("parameters", parameters + "real* results"),
             arg("body", body_of(program, signature.arithmetic)),
             arg("members", writer.each({.input = "  const {1}* x{0};\n",
                                         .output = "  {1}* x{0};\n",
                                         .number = "  double x{0};\n",
                                         .sum = "  double* x{0};\n"})),
             arg("declare_sums", writer.each({.sum = "  Sum sum{0};\n"})),
             arg("flush_sums", writer.each({.sum = "  sum{0}.flush();\n"})),
             arg("load_packs",
                 writer.each(
                     {.input = "    const auto pack{0} = ((const Pack<{1}, width>*)operands.x{0})[i];\n",
                      .output = "    Pack<{1}, width> pack{0};\n"})),
             arg("store_packs",
                 writer.each({.output = "    ((Pack<{1}, width>*)operands.x{0})[i] = pack{0};\n"})),
             arg("pack_step", writer.step("      ", "pack{0}.at[lane]", "operands.x{0}")),
             arg("tail_step", writer.step("    ", "operands.x{0}[i]", "operands.x{0}")),
             arg("strided_step",
                 writer.step("    ", "operands.x{0}[offsets[{0}]]", "operands.x{0} + offsets[{0}]")));
}

}  // namespace bitgauge::elementwise
