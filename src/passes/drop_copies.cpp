#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

bool copies(const ir::Node& node) {
  if (!node.is("Dropout")) return node.is("Identity");
  const ir::Value* training = node.input(2);
  const ir::Value* mask = node.output(1);
  return (training == nullptr || training->scalar() == 0.0F) &&
         (mask == nullptr || (mask->uses.empty() && !mask->is_output));
}

}  // namespace

void drop_copies(ir::Model& model) {
  for (ir::Node* node : model.nodes()) {
    if (!copies(*node) || node->output() == nullptr) continue;
    ir::Value& input = *node->input(0);
    if (input.producer == nullptr || input.sole_reader() != node) continue;
    if (input.learned_activation) {
      // Two roundings in a row stay two, unless they are the same.
      auto& learned = node->output()->learned_activation;
      if (learned && learned != input.learned_activation) continue;
      learned = input.learned_activation;
    }
    model.absorb(input, *node);
  }
}

}  // namespace bitgauge::passes
