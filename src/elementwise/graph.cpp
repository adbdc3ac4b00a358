#include "elementwise/graph.h"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.h"

namespace bitgauge::elementwise {
namespace {

void check_name(const std::string& name) {
  if (name.empty() || name.find(' ') != std::string::npos || printable(name) != name) {
    fail<ValueError>("elementwise: {} cannot name a function or an argument; use one printable word",
                     quote(name));
  }
}

void check_operand_count(const Program& program, std::size_t results) {
  if (program.arguments.size() + results > Function::max_operands) {
    fail<ValueError>("{}: a kernel may have {} arguments and results together, but this one needs {}",
                     program.name, Function::max_operands, program.arguments.size() + results);
  }
}

bool commutes(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::equal || op == Op::not_equal ||
         op == Op::logical_and || op == Op::logical_or;
}

}  // namespace

Graph::Graph(std::string name, std::vector<std::string> arguments)
    : program_{std::move(name), std::move(arguments)} {
  check_name(program_.name);
  check_operand_count(program_, 1);
  for (const std::string& argument : program_.arguments) check_name(argument);
  program_.nodes.resize(program_.arguments.size(), {.kind = Node::Kind::argument});
}

std::optional<double> Graph::constant_of(Id id) const {
  const Node& node = program_.nodes[id];
  return node.kind == Node::Kind::constant ? std::optional(node.value) : std::nullopt;
}

bool Graph::is_exactly(Id id, double value) const {
  const auto known = constant_of(id);
  return known && *known == value && std::signbit(*known) == std::signbit(value);
}

Id Graph::intern(const Node& node) {
  const std::tuple key(node.kind, node.op, node.slots, std::bit_cast<std::uint64_t>(node.value));
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (program_.nodes.size() >= Builder::max_operations) {
    fail<ValueError>("{}: a function may have at most {} operations", program_.name, Builder::max_operations);
  }
  program_.nodes.push_back(node);
  return known_[key] = static_cast<Id>(program_.nodes.size()) - 1;
}

Id Graph::constant(double value) {
  if (std::isnan(value)) value = std::numeric_limits<double>::quiet_NaN();
  return intern({.kind = Node::Kind::constant, .value = value});
}

Id Graph::as_number(Id id) {
  if (!program_.nodes[id].is_condition()) return id;
  return intern({.op = Op::select, .slots = {id, constant(1), constant(0)}});
}

Id Graph::as_condition(Id id) {
  return program_.nodes[id].is_condition() ? id : apply(Op::not_equal, id, constant(0));
}

Id Graph::apply(Op op, Id a, Id b, Id c) {
  if (op == Op::select) {
    a = as_condition(a);
    if (const auto simpler = simplify_select(a, b, c)) return *simpler;
  }
  Node node{.op = op};
  const std::array given{a, b, c};
  for (int k = 0; k < arity(op); ++k) {
    node.slots[k] = takes_condition(op, k) ? as_condition(given[k]) : as_number(given[k]);
  }
  if (commutes(op) && node.slots[0] > node.slots[1]) std::swap(node.slots[0], node.slots[1]);

  for (const auto rule : {&Graph::expand, &Graph::simplify_arithmetic, &Graph::simplify_logic}) {
    if (const auto simpler = (this->*rule)(op, node.slots[0], node.slots[1])) return *simpler;
  }
  const auto folded = fold(node);
  return folded ? *folded : intern(node);
}

std::vector<Id> Graph::splice(const Program& program, std::span<const Id> arguments) {
  std::vector<Id> ids(arguments.begin(), arguments.end());
  ids.resize(program.nodes.size());
  for (std::size_t k = arguments.size(); k < ids.size(); ++k) {
    const Node& node = program.nodes[k];
    ids[k] = node.kind == Node::Kind::constant
                 ? constant(node.value)
                 : apply(node.op, ids[node.slots[0]], ids[node.slots[1]], ids[node.slots[2]]);
  }
  return ids;
}

Program Graph::finish(std::span<const Id> results) {
  if (results.empty()) fail<ValueError>("{}: a function needs at least one result", program_.name);
  check_operand_count(program_, results.size());
  Program finished{program_.name, program_.arguments};
  for (const Id result : results) finished.results.push_back(as_number(result));

  const std::vector<Node>& nodes = program_.nodes;
  std::vector<bool> needed(nodes.size());
  for (const Id result : finished.results) needed[result] = true;
  for (Id id = static_cast<Id>(nodes.size()) - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const Id operand : nodes[id].operands()) needed[operand] = true;
  }

  std::vector<Id> renamed(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (!needed[id] && nodes[id].kind != Node::Kind::argument) continue;
    renamed[id] = static_cast<Id>(finished.nodes.size());
    for (Id& slot : finished.nodes.emplace_back(nodes[id]).slots) slot = renamed[slot];
  }
  for (Id& result : finished.results) result = renamed[result];
  return finished;
}

}  // namespace bitgauge::elementwise
