#include "evaluate/kinds/hints.h"

#include <algorithm>

#include "calibrate/masks.h"
#include "ir/channel_order.h"
#include "ir/operators.h"

namespace bitgauge::evaluation {
namespace {

using ir::Node;
using ir::Value;
using Ending = Hint::Ending;

/// The end of a normalisation that is spelled out: a division by a root or by a norm.
bool divides_by_norm(const Node& node) {
  if (!node.is_any({"Div", "Mul"})) return false;
  const Node* divisor = node.parent(1);
  while (divisor != nullptr &&
         (has(*divisor, ir::Trait::rearranges) || divisor->is_any({"Clip", "Max", "Reciprocal", "Div"})))
    divisor = divisor->parent(divisor->is("Div") ? 1 : 0);
  return divisor != nullptr && divisor->is_any({"Sqrt", "ReduceL2"});
}

/// The value that `value` is a moved, shifted or scaled form of; or null.
const Value* source_of(const Value& value) {
  const Node& node = *value.producer;
  if (node.is("If")) {
    const auto index = std::ranges::find(node.outputs, &value) - node.outputs.begin();
    const auto& results = node.subgraphs().at(0)->outputs;
    return index < std::ssize(results) ? results[index].value : nullptr;
  }
  if (has(node, ir::Trait::rearranges) ||
      node.is_any({"DequantizeLinear", "Dropout", "Gather", "GatherElements", "GatherND", "QuantizeLinear"}))
    return node.input(0);
  if (!node.is_any({"Add", "Div", "Mul", "Sub"}) || node.inputs.size() != 2) return nullptr;
  return node.input(1)->constant ? node.input(0) : node.input(0)->constant ? node.input(1) : nullptr;
}

Ending ending_of(const Value* value, bool decodes) {
  for (; value != nullptr && value->producer != nullptr; value = source_of(*value)) {
    const Node& node = *value->producer;
    if (node.is("Sigmoid")) return Ending::sigmoid;
    if (node.op_type.ends_with("LayerNormalization") ||
        node.is_any({"LpNormalization", "RMSNormalization"}) || divides_by_norm(node))
      return Ending::normalisation;
    if (!weight_inputs(node).empty() || node.is_any({"GlobalAveragePool", "ReduceMean"}))
      return Ending::layer;
    if (node.is_any({"Concat", "ScatterND"})) return decodes ? Ending::join : Ending::other;
    if (node.is("TopK") && value == node.output(1)) return Ending::ranking;
  }
  return Ending::other;
}

}  // namespace

Hints find_hints(const ir::Model& model) {
  const ir::ChannelOrder order(model);
  const calibration::Masks masks(model);
  const bool decodes = std::ranges::any_of(model.nodes(), [](const Node* node) {
    return node->is_any({"NonMaxSuppression", "Sigmoid", "Softmax"});
  });
  Hints hints;
  for (const ir::Graph::Port& output : model.main().outputs) {
    const std::string& name = output.value->name;
    hints[name] = {ending_of(output.value, decodes), order.is_first(name), order.is_last(name),
                   masks.of(name)};
  }
  return hints;
}

}  // namespace bitgauge::evaluation
