// Recognising a few nodes by their shape, as in `op({"Mul"}, {any(x), op({"Sigmoid"}, {any(x)})})`.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::ir::pattern {

struct Pattern {
  /// Empty for any value.
  std::vector<std::string_view> op_types;
  /// The first inputs of its node. Those of an Add or Mul match in either order.
  std::vector<Pattern> inputs;
  Value** capture = nullptr;
};

inline Pattern any() { return {}; }
/// Sets `capture` to the value. If that is already set, only that value matches.
inline Pattern any(Value*& capture) { return {.capture = &capture}; }
/// The first output of one of these standard operators.
inline Pattern op(std::vector<std::string_view> op_types, std::vector<Pattern> inputs = {}) {
  return {std::move(op_types), std::move(inputs)};
}

/// Captures are changed only by a match. A null value matches nothing.
bool matches(Value* value, const Pattern& pattern);

}  // namespace bitgauge::ir::pattern
