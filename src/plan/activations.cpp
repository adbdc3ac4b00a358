#include "plan/activations.h"

#include <algorithm>
#include <cmath>

#include "ir/pattern.h"
#include "plan/constants.h"
#include "plan/flat_tail.h"

namespace bitgauge::plan {
namespace {

using namespace ir::pattern;

Pattern gate(Pattern input) { return op({"Sigmoid", "HardSigmoid"}, {std::move(input)}); }

std::optional<float> floor_of(const ir::Node& node) {
  if (node.is("HardSwish")) return -3.0F;
  if (node.is("Sigmoid")) return constants::sigmoid_floor;
  const float floor = -node.number("beta", 0.5F) / node.number("alpha", 0.2F);
  if (node.is("HardSigmoid") && node.number("alpha", 0.2F) > 0 && std::isfinite(floor) && floor < 0)
    return floor;
  return std::nullopt;
}

std::optional<float> floor_of_readers(const ir::Value& tensor) {
  std::optional<float> lowest;
  for (const auto [node, input] : tensor.uses) {
    if (self_gated(*node) == &tensor) continue;
    const std::optional<float> floor = floor_of(*node);
    if (!floor) return std::nullopt;
    // A Sigmoid that gives probabilities, and gates nothing, is wanted far into its tail.
    const ir::Node* next = node->output()->sole_reader();
    if (node->is("Sigmoid") && (next == nullptr || !next->is("Mul"))) return std::nullopt;
    lowest = std::min(lowest.value_or(0), *floor);
  }
  return lowest;
}

}  // namespace

bool is_gated(const ir::Value& tensor) {
  return std::ranges::any_of(tensor.uses, [](const ir::Use& use) {
    return use.node->is("Mul") && self_gated(*use.node) == nullptr &&
           matches(use.node->input(1 - use.input), gate(any()));
  });
}

bool yields_to_rescaling(const ir::Value& tensor) {
  const ir::Node* node = tensor.producer;
  if (node == nullptr) return false;
  const auto is_gate = [](ir::Value* input) { return matches(input, gate(any())); };
  return node->is_any({"HardSigmoid", "HardSwish", "ReduceMean"}) ||
         (node->is("Mul") && std::ranges::any_of(node->inputs, is_gate));
}

const ir::Value* self_gated(const ir::Node& node) {
  ir::Value* x = nullptr;
  return node.is("Mul") && matches(node.output(), op({"Mul"}, {any(x), gate(any(x))})) ? x : nullptr;
}

std::optional<float> activation_floor(const ir::Value& tensor) {
  if (tensor.is_output) return std::nullopt;
  const std::optional<float> floor = floor_of_readers(tensor);
  return floor ? floor : start_of_flat_tail(tensor);
}

}  // namespace bitgauge::plan
