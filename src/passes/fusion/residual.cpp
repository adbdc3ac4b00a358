#include "passes/fusion/steps.h"

namespace bitgauge::passes::fusion {

bool fuse_residual(Editor& editor, ir::Node& node) {
  constexpr float usual_epsilon = 1e-5F;
  if (!node.is_any({"LayerNormalization", "SimplifiedLayerNormalization"}) || node.outputs.size() != 1)
    return false;
  ir::Value& sum = *node.input(0);
  const Lengths* shape = editor.shapes.of(&sum, 3);
  if (shape == nullptr || !comes_from(&sum, "Add") || sum.graph != node.graph ||
      settle_axis(node.integer("axis", -1), 3) != 2)
    return false;
  std::vector<ir::Value*> inputs = sum.producer->inputs;
  if (!editor.shapes.are_same(inputs[0], inputs[1])) return false;
  for (int index = 1; node.input(index) != nullptr; ++index) {
    if (node.float32(index) == nullptr || *editor.shapes.of(node.input(index)) != Lengths{shape->back()})
      return false;
    inputs.push_back(node.input(index));
  }

  ir::Node& fused = editor.redefine(*node.output(), "norm", "Skip" + node.op_type, inputs);
  fused.set("epsilon", node.number("epsilon", usual_epsilon));
  if (sum.sole_reader() == nullptr) editor.take_over(fused, 3, sum);
  editor.make_runtime_operator(fused);
  return true;
}

}  // namespace bitgauge::passes::fusion
