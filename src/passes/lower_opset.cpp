#include <algorithm>

#include "ir/standard.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

/// The newest for which ONNX Runtime 1.24 has every integer kernel.
constexpr int settled_opset = 21;

/// What later sets change in an existing operator is nearly always the types that it takes: bfloat16 and the
/// narrow floats.
bool has_old_type(const ir::Value* value) {
  return value->type == ir::unknown_type || value->type == ir::string_type ||
         value->dtype().value_or(DType::bfloat16) != DType::bfloat16;
}

}  // namespace

void lower_opset(ir::Model& model) {
  if (model.opset() <= settled_opset || !std::ranges::all_of(model.values(), has_old_type)) return;
  const std::vector<ir::Node*> nodes = model.nodes();
  constexpr int most_tries = 64;
  for (int opset = settled_opset; opset < std::min(model.opset(), settled_opset + most_tries); ++opset) {
    const auto fits = [&](const ir::Node* node) { return !node->domain.empty() || fits_opset(*node, opset); };
    if (!std::ranges::all_of(nodes, fits)) continue;
    model.header.opsets[""] = opset;
    return;
  }
}

}  // namespace bitgauge::passes
