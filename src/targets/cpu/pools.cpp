#include "targets/cpu/pools.h"

#include <algorithm>
#include <numeric>

#include "ir/operators.h"

namespace bitgauge::targets::cpu {
namespace {

using Integers = std::vector<std::int64_t>;

/// 0 unless it comes from a Conv through a few elementwise nodes, such as an activation with its Q/DQ nodes.
int rank_of(const ir::Value* value, int depth = 12) {
  const ir::Node* node = value != nullptr ? value->producer : nullptr;
  if (node == nullptr || depth == 0) return 0;
  if (node->is("Conv")) {
    const ir::Value* weight = node->input(1);
    while (weight != nullptr && weight->producer != nullptr && has(*weight->producer, ir::Trait::keeps_axes))
      weight = weight->producer->input(0);
    return weight != nullptr && weight->constant ? weight->constant->shape.size() : 0;
  }
  if (!has(*node, ir::Trait::keeps_axes)) return 0;
  const int rank = rank_of(node->input(0), depth - 1);
  const auto adds_no_axis = [&](const ir::Value* other) {
    return other == nullptr ||
           (other->constant ? other->constant->shape.size() <= rank : rank_of(other, depth - 1) == rank);
  };
  return rank > 0 && std::all_of(node->inputs.begin() + 1, node->inputs.end(), adds_no_axis) ? rank : 0;
}

}  // namespace

bool averages_positions(const ir::Node& node) {
  const int rank = rank_of(node.input(0));
  if (rank < 3 || node.integer("keepdims", 1) == 0) return false;
  Integers axes;
  if (const Integers* attribute = node.find<Integers>("axes")) axes = *attribute;
  if (const ir::Value* input = node.input(1);
      input != nullptr && input->constant && input->constant->is_readable())
    axes = input->constant->integers();
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  Integers positions(rank - 2);
  std::iota(positions.begin(), positions.end(), 2);
  return std::ranges::is_permutation(axes, positions);
}

}  // namespace bitgauge::targets::cpu
