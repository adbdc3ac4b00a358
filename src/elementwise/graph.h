#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "elementwise/program.h"

namespace bitgauge::elementwise {

/// A program under construction, simplified as it grows. Argument k is node k. A constant serves as a
/// condition too, and always folds away when it does.
class Graph {
 public:
  Graph(std::string name, std::vector<std::string> arguments);

  const Program& program() const { return program_; }
  std::optional<double> constant_of(Id id) const;

  Id constant(double value);
  /// Operands beyond the arity are ignored.
  Id apply(Op op, Id a, Id b = 0, Id c = 0);
  /// Copies `program` in, and returns what each of its nodes became.
  std::vector<Id> splice(const Program& program, std::span<const Id> arguments);
  /// The program without the nodes that `results` do not need.
  Program finish(std::span<const Id> results);

 private:
  Id intern(const Node& node);
  Id as_number(Id id);
  Id as_condition(Id id);
  bool is_exactly(Id id, double value) const;

  // The rules, in simplify.cpp. Each returns nothing where it does not apply.
  std::optional<Id> fold(const Node& node);
  std::optional<Id> expand(Op op, Id a, Id b);
  std::optional<Id> simplify_arithmetic(Op op, Id a, Id b);
  std::optional<Id> simplify_logic(Op op, Id a, Id b);
  std::optional<Id> simplify_select(Id condition, Id a, Id b);
  bool are_opposite(Id a, Id b) const;

  Program program_;
  std::map<std::tuple<Node::Kind, Op, std::array<Id, 3>, std::uint64_t>, Id> known_;
};

}  // namespace bitgauge::elementwise
