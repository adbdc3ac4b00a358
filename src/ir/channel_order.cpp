#include "ir/channel_order.h"

#include <algorithm>

#include "ir/operators.h"

namespace bitgauge::ir {
namespace {

constexpr std::int64_t second_axis = 1;
constexpr std::int64_t last_axis = -1;

/// The axis of the channels, for the tensors where it is known.
using Axes = std::unordered_map<std::string, std::int64_t>;

bool has_axis(const Axes& axes, const std::string& tensor, std::int64_t axis) {
  const auto found = axes.find(tensor);
  return found != axes.end() && found->second == axis;
}

std::optional<std::int64_t> after_transpose(const Node& node, std::int64_t axis) {
  const auto* order = node.find<std::vector<std::int64_t>>("perm");
  if (order == nullptr) return std::nullopt;
  const std::int64_t last = std::ssize(*order) - 1;
  const auto found = std::ranges::find(*order, axis == last_axis ? last : axis);
  if (found == order->end()) return std::nullopt;
  const std::int64_t moved = found - order->begin();
  return moved == last ? last_axis : moved;
}

/// The axis of those of `values` for which one is known, unless they disagree.
std::optional<std::int64_t> common_axis(const std::vector<Value*>& values, const Axes& axes) {
  std::optional<std::int64_t> axis;
  for (const Value* value : values) {
    const auto found = value != nullptr ? axes.find(value->name) : axes.end();
    if (found == axes.end()) continue;
    if (axis && axis != found->second) return std::nullopt;
    axis = found->second;
  }
  return axis;
}

std::optional<std::int64_t> axis_of_result(const Node& node, std::size_t output, const Axes& axes) {
  if (has(node, Trait::convolves)) return second_axis;
  if (node.is_any({"MatMul", "Gemm"})) {
    // After a convolution, a product mixes the positions and leaves the channels where they are.
    return common_axis({node.input(0)}, axes) == second_axis ? second_axis : last_axis;
  }
  if (node.is("If")) {
    std::vector<Value*> results;
    for (const Graph* branch : node.subgraphs()) {
      if (output < branch->outputs.size()) results.push_back(branch->outputs[output].value);
    }
    return common_axis(results, axes);
  }
  if (!node.is("Transpose") && !has(node, Trait::keeps_axes)) return std::nullopt;
  const std::optional<std::int64_t> axis = common_axis(node.inputs, axes);
  return axis && node.is("Transpose") ? after_transpose(node, *axis) : axis;
}

}  // namespace

ChannelOrder::ChannelOrder(const Model& model) {
  const std::vector<Node*> nodes = model.nodes();
  for (const Node* node : nodes) {
    if (has(*node, Trait::convolves) && node->input(0) != nullptr) axes_[node->input(0)->name] = second_axis;
  }
  for (const Node* node : nodes) {
    for (std::size_t index = 0; index < node->outputs.size(); ++index) {
      const std::optional<std::int64_t> axis = axis_of_result(*node, index, axes_);
      if (axis && node->outputs[index] != nullptr) axes_.try_emplace(node->outputs[index]->name, *axis);
    }
  }
}

bool ChannelOrder::is_first(const std::string& tensor) const { return has_axis(axes_, tensor, second_axis); }

bool ChannelOrder::is_last(const std::string& tensor) const { return has_axis(axes_, tensor, last_axis); }

}  // namespace bitgauge::ir
