#include "engine/tables.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "engine/numbers.h"
#include "ir/operators.h"
#include "operators/step.h"
#include "runtime/session.h"

namespace bitgauge::engine {
namespace {

using ir::Node;
using ir::Value;

constexpr std::size_t most_nodes = 32;

/// These take a chain two or three instructions, and a lookup takes about ten.
bool is_quick(const Node& node) {
  return node.is_any({"Add", "Clip", "DequantizeLinear", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu",
                      "Mul", "QuantizeLinear", "Relu", "Sum"});
}

bool is_elementwise(const Node& node) {
  if (node.domain == ir::microsoft_domain)
    return node.op_type == "Gelu" || node.op_type == "FastGelu" || node.op_type == "QuickGelu";
  return is_quick(node) || node.is_any({"Abs",
                                        "Atan",
                                        "Ceil",
                                        "Celu",
                                        "Cos",
                                        "Div",
                                        "Elu",
                                        "Erf",
                                        "Exp",
                                        "Floor",
                                        "Gelu",
                                        "Greater",
                                        "GreaterOrEqual",
                                        "Less",
                                        "LessOrEqual",
                                        "Log",
                                        "Max",
                                        "Min",
                                        "Mish",
                                        "Neg",
                                        "PRelu",
                                        "Pow",
                                        "Reciprocal",
                                        "Round",
                                        "Selu",
                                        "Shrink",
                                        "Sigmoid",
                                        "Sign",
                                        "Sin",
                                        "Softplus",
                                        "Softsign",
                                        "Sqrt",
                                        "Sub",
                                        "Tanh",
                                        "ThresholdedRelu",
                                        "Where"});
}

/// One number, which may be a stored integer behind a DQ node.
bool is_number(const Value& value, int rank) {
  const auto is_one = [&](const Value* each) {
    return each == nullptr || (each->scalar() && each->constant->shape.size() <= rank);
  };
  const Node* node = value.producer;
  return node != nullptr ? node->is("DequantizeLinear") && std::ranges::all_of(node->inputs, is_one)
                         : is_one(&value);
}

/// The nodes that `last` depends on, itself among them. Empty if another node reads what one of them
/// computes.
std::vector<Node*> closed_at(const std::vector<Node*>& nodes, Node* last, const Value& bytes) {
  std::set<const Node*> needed{last};
  std::vector<Node*> function;
  for (Node* node : std::views::reverse(nodes)) {
    if (!needed.contains(node)) continue;
    const auto is_inside = [&](const ir::Use& use) { return needed.contains(use.node); };
    const bool only_converts = node->is("DequantizeLinear") && node->input(0) == &bytes;
    if (node != last && !only_converts &&
        (node->output()->is_output || !std::ranges::all_of(node->output()->uses, is_inside)))
      return {};
    for (int index = 0; index < std::ssize(node->inputs); ++index) needed.insert(node->parent(index));
    function.insert(function.begin(), node);
  }
  return function;
}

}  // namespace

std::vector<Node*> find_function(const Value& bytes, int rank) {
  std::set<const Value*> known{&bytes};
  std::vector<Node*> nodes;
  std::map<int, Node*> waiting;  // In the order of the model, so a node's operands come before it.
  const auto add_readers = [&](const Value& value) {
    for (const ir::Use& use : value.uses) {
      if (use.node->graph == bytes.graph && is_elementwise(*use.node)) waiting[use.node->position] = use.node;
    }
  };
  const auto is_known = [&](const Value* input) {
    return input == nullptr || known.contains(input) || is_number(*input, rank);
  };
  for (add_readers(bytes); !waiting.empty() && nodes.size() < most_nodes;) {
    Node* const node = waiting.extract(waiting.begin()).mapped();
    if (node->outputs.size() != 1 || !std::ranges::all_of(node->inputs, is_known)) continue;
    known.insert(nodes.emplace_back(node)->output());
    add_readers(*node->output());
  }

  const auto rounds = [](const Node* node) { return node->is("QuantizeLinear"); };
  for (Node* last : std::views::reverse(nodes)) {
    if (!rounds(last) || !rounding_of(*last) || last->output()->uses.empty()) continue;
    const std::vector<Node*> function = closed_at(nodes, last, bytes);
    if (function.empty()) continue;
    const bool is_worth_it = std::ranges::count_if(function, rounds) > 1 ||
                             !std::ranges::all_of(function, [](const Node* node) { return is_quick(*node); });
    return is_worth_it ? function : std::vector<Node*>();
  }
  return {};
}

std::vector<std::uint8_t> tabulate(const ir::Model& model, const Value& bytes,
                                   const std::vector<Node*>& function, const std::string& name) {
  ir::Model probe;
  probe.header = {.ir_version = model.header.ir_version, .opsets = model.header.opsets};
  ir::Graph& graph = probe.main();
  graph.name = "table";
  Value& input = probe.add_value(&graph, probe.unique_name("x"), bytes.type);
  graph.inputs.push_back({&input});
  std::map<const Value*, Value*> copies{{nullptr, nullptr}, {&bytes, &input}};
  const auto copy_of = [&](const auto& self, const Value* value) -> Value* {
    if (const auto found = copies.find(value); found != copies.end()) return found->second;
    if (value->constant) return copies[value] = &probe.add_constant("c", *value->constant);
    std::vector<Value*> inputs;
    inputs.reserve(value->producer->inputs.size());
    for (const Value* each : value->producer->inputs) inputs.push_back(self(self, each));
    Value& copy = probe.add(graph, value->producer->op_type, inputs, "t", value->producer->attributes);
    copy.producer->domain = value->producer->domain;
    copy.type = value->type;
    return copies[value] = &copy;
  };
  Value& output = *copy_of(copy_of, function.back()->output());
  output.type = bytes.type;
  probe.add_output(graph, output);
  probe.tidy();

  std::vector<std::uint8_t> table(operators::table_size);
  std::iota(table.begin(), table.end(), 0);
  const TensorView all(table.data(), DType::uint8, {std::ssize(table)});
  const runtime::Session session(probe, {.threads = 1, .integer_kernels = false}, name);
  std::copy_n(session.run(std::span(&all, 1)).outputs.at(0).view().as<std::uint8_t>(), table.size(),
              table.begin());
  return table;
}

}  // namespace bitgauge::engine
