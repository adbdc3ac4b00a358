#include "plan/flat_tail.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <valarray>

#include "plan/constants.h"

namespace bitgauge::plan {
namespace {

/// A function's values at the probes.
using Curve = std::valarray<double>;
using Curves = std::map<const ir::Value*, Curve>;

constexpr std::size_t most_nodes = 16;
/// The probes are two on the rising side, 32 steps down from zero, and some far beyond.
constexpr double step = 0.5;
constexpr std::size_t zero = 2;
constexpr std::size_t last_step = zero + 32;

Curve probes() {
  Curve x(last_step + 5);
  x[0] = 32;
  x[1] = 16;
  for (std::size_t i = zero; i < x.size(); ++i) x[i] = i <= last_step ? -step * (i - zero) : 4 * x[i - 1];
  return x;
}

const std::map<std::string_view, double (*)(double)> of_one{
    {"Erf", [](double x) { return std::erf(x); }},
    {"Gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"Mish", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
    {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"Softplus", [](double x) { return std::log1p(std::exp(x)); }},
    {"Tanh", [](double x) { return std::tanh(x); }},
};

const std::map<std::string_view, Curve (*)(const Curve&, const Curve&)> of_two{
    {"Add", [](const Curve& a, const Curve& b) -> Curve { return a + b; }},
    {"Div", [](const Curve& a, const Curve& b) -> Curve { return a / b; }},
    {"Mul", [](const Curve& a, const Curve& b) -> Curve { return a * b; }},
    {"Pow", [](const Curve& a, const Curve& b) -> Curve { return std::pow(a, b); }},
    {"Sub", [](const Curve& a, const Curve& b) -> Curve { return a - b; }},
};

/// Nothing unless the node is arithmetic on known curves and single numbers.
std::optional<Curve> evaluate(const ir::Node& node, const Curves& known) {
  if (!node.domain.empty() || node.outputs.size() != 1 || node.output() == nullptr) return std::nullopt;
  std::vector<Curve> operands;
  for (const ir::Value* input : node.inputs) {
    if (const auto found = known.find(input); found != known.end()) {
      operands.push_back(found->second);
    } else if (const std::optional<float> number = input != nullptr ? input->scalar() : std::nullopt) {
      operands.emplace_back(*number, known.begin()->second.size());
    } else {
      return std::nullopt;
    }
  }
  if (const auto found = of_one.find(node.op_type); found != of_one.end() && operands.size() == 1)
    return operands[0].apply(found->second);
  if (const auto found = of_two.find(node.op_type); found != of_two.end() && operands.size() == 2)
    return found->second(operands[0], operands[1]);
  return std::nullopt;
}

std::optional<float> level_from(const Curve& y) {
  const double slope = (y[0] - y[1]) / 16;
  const bool rises = slope > 0 && std::abs(y[1] - 16 * slope) < slope;
  // Softplus only tends to zero, and a logarithm or a division may follow it.
  if (!rises || y[zero] != 0) return std::nullopt;
  std::size_t start = y.size();
  while (start > zero && std::abs(y[start - 1]) < constants::flat_tolerance * slope) --start;
  if (start <= zero || start > last_step) return std::nullopt;
  return static_cast<float>(-step * static_cast<double>(start - zero));
}

}  // namespace

std::optional<float> start_of_flat_tail(const ir::Value& tensor) {
  Curves known{{&tensor, probes()}};
  std::map<int, const ir::Node*> waiting;  // In the order of the model, so a node's operands come before it.
  for (const ir::Value* newest = &tensor; known.size() <= most_nodes && !newest->is_output;) {
    for (const auto [reader, input] : newest->uses) {
      if (!reader->is("Shape")) waiting[reader->position] = reader;
    }
    if (waiting.empty()) break;
    const ir::Node& node = *waiting.extract(waiting.begin()).mapped();
    std::optional<Curve> curve = evaluate(node, known);
    if (!curve) break;
    // With no other reader waiting, the rest of the model sees the tensor through this node alone.
    if (const std::optional<float> start = level_from(*curve); start && waiting.empty()) return start;
    newest = node.output();
    known.emplace(newest, std::move(*curve));
  }
  return std::nullopt;
}

}  // namespace bitgauge::plan
