#include "ir/pattern.h"

#include <algorithm>

namespace bitgauge::ir::pattern {
namespace {

/// The captures that have been set, so that a failed attempt can be undone.
using Trail = std::vector<Value**>;

bool match(Value* value, const Pattern& pattern, Trail& trail);

bool match_inputs(const Node& node, const Pattern& pattern, bool swapped, Trail& trail) {
  const std::size_t kept = trail.size();
  for (int index = 0; index < std::ssize(pattern.inputs); ++index) {
    if (match(node.input(swapped ? 1 - index : index), pattern.inputs[index], trail)) continue;
    for (; trail.size() > kept; trail.pop_back()) *trail.back() = nullptr;
    return false;
  }
  return true;
}

bool match(Value* value, const Pattern& pattern, Trail& trail) {
  if (value == nullptr) return false;
  if (pattern.capture != nullptr && *pattern.capture == nullptr) *trail.emplace_back(pattern.capture) = value;
  if (pattern.op_types.empty()) return pattern.capture == nullptr || *pattern.capture == value;

  const Node* node = value->producer;
  if (node == nullptr || node->output() != value ||
      std::ranges::none_of(pattern.op_types, [&](std::string_view op_type) { return node->is(op_type); }))
    return false;
  return match_inputs(*node, pattern, false, trail) ||
         (node->is_any({"Add", "Mul"}) && pattern.inputs.size() <= 2 &&
          match_inputs(*node, pattern, true, trail));
}

}  // namespace

bool matches(Value* value, const Pattern& pattern) {
  Trail trail;
  return match(value, pattern, trail);
}

}  // namespace bitgauge::ir::pattern
