#include <algorithm>

#include "ir/pattern.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

using ir::Node;
using ir::Value;

/// Spells (Cast(integers) - Cast(zero points)) * scales as a DQ node. Says whether `weight` was that.
bool respell(ir::Model& model, Value* weight) {
  using namespace ir::pattern;
  Value* integers = nullptr;
  Value* zeros = nullptr;
  Value* scales = nullptr;
  const Pattern widened = op({"Cast"}, {any(integers)});
  if (!matches(weight, op({"Mul"}, {widened, any(scales)})) &&
      !matches(weight, op({"Mul"}, {op({"Sub"}, {widened, op({"Cast"}, {any(zeros)})}), any(scales)})))
    return false;
  const std::optional<ir::Constant>& stored = integers->constant;
  if (!stored || integers->dtype() != DType::int8 || scales->float32() == nullptr ||
      (zeros != nullptr && (!zeros->constant || zeros->dtype() != DType::int8)))
    return false;

  // The scales vary along one axis at most, which broadcasting counts from the end.
  const Dims& shape = scales->float32()->shape;
  const Dims list{element_count(shape)};
  const auto along = std::ranges::find(shape, list[0]);
  if (list[0] != 1 && along == shape.end()) return false;
  const auto as_list = [&](const Value& value) {
    return &model.add_constant(value.name, {value.constant->type, list, value.constant->blob});
  };
  std::vector inputs{integers, as_list(*scales)};
  if (zeros != nullptr) inputs.push_back(as_list(*zeros));
  const std::int64_t axis = stored->shape.size() - (shape.end() - along);
  model.become(*weight->producer, "DequantizeLinear", inputs);
  weight->producer->attributes = {{"axis", list[0] == 1 ? 0 : axis}};
  return true;
}

}  // namespace

void reopen_trained(ir::Model& model) {
  if (model.header.metadata.erase(trained_key) == 0) return;
  for (Node* node : model.nodes()) {
    if (!node->is_any({"Conv", "Gemm", "MatMul"})) continue;
    const Node* earlier = node->parent(1);
    if (!respell(model, node->input(1)) && (earlier == nullptr || !earlier->is("DequantizeLinear"))) continue;
    // This Sum kept ONNX Runtime from quantizing the layer by itself.
    if (const Node* fence = node->parent(0);
        fence != nullptr && fence->is("Sum") && fence->inputs.size() == 1)
      model.set_input(*node, 0, fence->input(0));
  }
}

}  // namespace bitgauge::passes
