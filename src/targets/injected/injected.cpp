#include "targets/injected/injected.h"

namespace bitgauge::targets::injected {
namespace {

/// The others are left to ONNX Runtime, whose kernel must round its result.
bool is_replaced(const Step& step) {
  const formats::FilterLayout& filters = step.weights[0].layout;
  return step.node->graph->owner == nullptr && step.weights[0].constant().shape.size() <= 4 &&
         (filters.groups == 1 || (filters.groups == filters.filters && filters.span == 1));
}

}  // namespace

const Abilities& Injected::abilities() const {
  static const Abilities abilities{.runtime = "the injected engine",
                                   .activations = formats::uint8_affine,
                                   .is_onnx_runtime = false,
                                   .is_injected = true};
  return abilities;
}

Offer Injected::offer(ir::Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const {
  Offer offer = Cpu::offer(node, rung, may_join);
  Step* const step = std::get_if<Step>(&offer);
  if (step != nullptr && step->kind == Step::Kind::convolution && is_replaced(*step))
    step->kind = Step::Kind::product;
  return offer;
}

}  // namespace bitgauge::targets::injected
