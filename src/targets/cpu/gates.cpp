#include "targets/cpu/gates.h"

#include "targets/cpu/pools.h"
#include "targets/offers.h"

namespace bitgauge::targets::cpu {
namespace {

using ir::Node;
using ir::Value;

/// The line that a HardSigmoid cuts off at 0 and 1.
std::pair<float, float> slope_and_offset(const Node& node) {
  return node.is("HardSwish") ? std::pair{1.0F / 6, 0.5F}
                              : std::pair{node.number("alpha", 0.2F), node.number("beta", 0.5F)};
}

class GateWriter {
 public:
  GateWriter(ir::Model& model, Node& node)
      : model_(model), node_(node), name_(node.output()->name + "_gate") {}

  // The slope goes into the scale of the input, and rounding the sum to [0, 1] cuts it off.
  void run() && {
    const auto [slope, offset] = slope_and_offset(node_);
    const Node& input = *node_.parent(0);
    const float scale = input.input(1)->scalar().value_or(1) * slope;
    const std::vector terms{add("DequantizeLinear", {input.input(0), number(scale), input.input(2)}),
                            add("DequantizeLinear", {byte(1), number(offset), byte(0)})};
    if (node_.is("HardSigmoid")) return model_.become(node_, "Add", terms);
    Value* const step = number(gate_parameters().scale);
    Value* const zero = byte(0);
    Value* const integers = add("QuantizeLinear", {add("Add", terms), step, zero});
    model_.become(node_, "Mul", {node_.input(0), add("DequantizeLinear", {integers, step, zero})});
  }

 private:
  Value* add(const std::string& op_type, const std::vector<Value*>& inputs) {
    return &model_.add(*node_.graph, op_type, inputs, name_);
  }
  Value* number(float value) { return &model_.add_constant(name_, ir::Constant::of(Floats{{}, {value}})); }
  Value* byte(std::uint8_t value) {
    return &model_.add_constant(name_, ir::Constant::of(TensorView(&value, DType::uint8, {})));
  }

  ir::Model& model_;
  Node& node_;
  std::string name_;
};

}  // namespace

Offer offer_gate(Node& node) {
  const auto [slope, offset] = slope_and_offset(node);
  const auto is_moderate = [](float number) { return number > 1e-3F && number < 1e3F; };
  // Training has rounded the result of these, and nothing within them.
  if (node.output()->learned_activation) return no_kernel;
  const bool fits =
      node.is("ReduceMean") ? averages_positions(node) : is_moderate(slope) && is_moderate(offset);
  return fits ? Offer(Step(Step::Kind::mapping, node, {0})) : no_kernel;
}

void write_gates(ir::Model& model, const Layout& layout) {
  for (const Step& step : layout.steps) {
    Node& node = *step.node;
    if (node.is("ReduceMean")) model.become(node, "GlobalAveragePool", {node.input(0)});
    if (node.is_any({"HardSigmoid", "HardSwish"})) GateWriter(model, node).run();
  }
}

}  // namespace bitgauge::targets::cpu
