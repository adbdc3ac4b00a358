#include "targets/tensorrt/tensorrt.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/operators.h"
#include "targets/activations.h"
#include "targets/offers.h"
#include "targets/rounding.h"
#include "targets/tensorrt/rules.h"
#include "targets/weight_store.h"

namespace bitgauge::targets::tensorrt {

using recipe::Rung;

const Abilities& TensorRt::abilities() const {
  static const Abilities abilities{.runtime = "TensorRT",
                                   .activations = formats::int8_symmetric,
                                   .rounds_results = false,
                                   .corrects_biases = false,
                                   .has_dynamic_ranges = false,
                                   .looks_up_integers = false,
                                   .is_onnx_runtime = false,
                                   .has_blocks = false};
  return abilities;
}

Offer TensorRt::offer(ir::Node& node, Rung rung, const ir::MayJoin& may_join) const {
  if (rung == Rung::blocks) return "blocks are written for ONNX Runtime only";
  if (rung == Rung::dynamic_ranges) return "TensorRT has no dynamic ranges";
  if (rung == Rung::weights && node.is("Gather")) return offer_lookup(node);
  if (node.is_any({"Conv", "Gemm", "MatMul"}) ||
      (node.is("ConvTranspose") && node.integer("group", 1) == 1)) {
    if (rung == Rung::static_ranges) return offer_static_layer(node, false, may_join);
    // A DQ node has scales along one axis.
    const auto is_stack = [&](const ir::Weight& weight) {
      return node.is("MatMul") && weight.constant().shape.size() > 2;
    };
    if (std::ranges::any_of(weights_of(node), is_stack)) return "its weight has more than two axes";
    return offer_weights(node, Step::Kind::weights);
  }
  if (rung == Rung::static_ranges && node.is("Add"))
    return offer_on_activations(node, Step::Kind::combination);
  const bool cheap = has(node, ir::Trait::narrows) || node.is("Concat");
  return cheap ? "TensorRT chooses its precision" : no_kernel;
}

std::vector<std::string> TensorRt::write(ir::Model& model, const Layout& layout) const {
  WeightStore store(model, layout);
  const auto read = [&](ir::Use use, const Stored& stored) {
    model.set_input(*use.node, use.input, &store.dequantized(stored, *use.node->graph));
  };
  for (const Step& step : layout.steps) {
    if (!step.layer) continue;
    read(step.layer->weight.use,
         store.store(step, step.layer->weight, round_layer(layout, step, *step.layer).weight));
  }
  for (const Step& step : layout.steps) {
    if (step.kind != Step::Kind::weights) continue;
    for (const ir::Weight& weight : step.weights) read(weight.use, store.any_for(step, weight));
  }
  for (const Step& step : layout.steps) {
    if (step.kind == Step::Kind::lookup) read({step.node, 0}, store.rows_of(*step.table));
  }
  std::vector<std::string> warnings;
  Layout centred = layout;
  centre_activations(centred, warnings);
  write_activations(model, centred);
  follow_rules(model, warnings);
  if (const std::vector<std::string> faults = broken_rules(model); !faults.empty())
    warnings.push_back(fmt::format("TensorRT will refuse {} node(s) that came with the model, first {}",
                                   faults.size(), faults[0]));
  return warnings;
}

}  // namespace bitgauge::targets::tensorrt
