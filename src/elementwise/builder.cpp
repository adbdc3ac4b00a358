// The checked, public face of Graph.
#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "elementwise/graph.h"
#include "elementwise/overflow.h"
#include "elementwise/state.h"

namespace bitgauge::elementwise {

std::optional<double> Value::constant() const { return builder_->graph_->constant_of(index_); }

bool Internals::is_condition(Value value) {
  return value.constant() == 0 || value.constant() == 1 ||
         value.builder_->graph_->program().nodes[value.index_].is_condition();
}

Builder::Builder(std::string name, std::vector<std::string> arguments)
    : graph_(std::make_unique<Graph>(std::move(name), std::move(arguments))) {}

Builder::~Builder() = default;

int Builder::index_of(Value value) const {
  if (value.builder_ != this)
    fail<ValueError>("{}: the value belongs to another Builder", graph_->program().name);
  return value.index_;
}

Value Builder::argument(int index) {
  const Program& program = graph_->program();
  if (index < 0 || index >= program.argument_count()) {
    fail<ValueError>("{}: there is no argument {}; the function has {}", program.name, index,
                     program.argument_count());
  }
  return {this, index};
}

Value Builder::constant(double value) { return {this, graph_->constant(value)}; }

Value Builder::apply(Op op, const std::vector<Value>& operands) {
  if (std::ssize(operands) != arity(op)) {
    fail<ValueError>("{}: {} takes {} operands, but got {}", graph_->program().name, name_of(op), arity(op),
                     operands.size());
  }
  std::array<Id, 3> ids{};
  std::ranges::transform(operands, ids.begin(), [&](Value value) { return index_of(value); });
  return {this, apply_with_limits(*graph_, op, ids[0], ids[1], ids[2])};
}

std::vector<Value> Builder::call(const Function& function, const std::vector<Value>& arguments) {
  const Program& callee = function.state_->program;
  if (arguments.size() != callee.arguments.size()) {
    fail<ValueError>("{}: takes {} arguments, but got {}", callee.name, callee.arguments.size(),
                     arguments.size());
  }
  std::vector<Id> ids(arguments.size());
  std::ranges::transform(arguments, ids.begin(), [&](Value value) { return index_of(value); });
  ids = graph_->splice(callee, ids);
  std::vector<Value> results;
  results.reserve(callee.results.size());
  for (const Id result : callee.results) results.push_back({this, ids[result]});
  return results;
}

Function Builder::finish(const std::vector<Value>& results) {
  std::vector<Id> ids(results.size());
  std::ranges::transform(results, ids.begin(), [&](Value value) { return index_of(value); });
  return Function(graph_->finish(ids));
}

}  // namespace bitgauge::elementwise
