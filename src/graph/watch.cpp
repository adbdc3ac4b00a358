#include "graph/watch.h"

#include "graph/activations.h"
#include "graph/layer.h"

namespace bitgauge::graph {

std::vector<Watch> watch_list(Model& model, const PlanOptions& also) {
  std::map<std::string, Watch> watches;
  std::set<std::string> at_products;
  const auto by_channel = [&](const std::string& tensor, ChannelAxis axis) {
    watches.try_emplace(tensor, Watch{.range = false}).first->second.axis = axis;
  };
  const Editor editor(model.document());
  for (const PlanOptions& options : {also, {.target = Target::portable}, {.target = Target::tensorrt}}) {
    const Plan plan = draft_plan(model, options);
    for (const std::string& tensor : plan.calibrated) watches[tensor].range = true;
    for (const Step& step : plan.steps) {
      const onnx::NodeProto& node = editor.node(step.node);
      if (step.kind == Step::Kind::product) at_products.insert({node.input(0), step.results[0]});
      const ChannelAxis axis = step.weight_axis ? input_channel_axis(editor, node) : ChannelAxis::none;
      if (axis == ChannelAxis::none) continue;
      by_channel(node.input(0), axis);
      if (is(node, "Conv") && activation_floor(editor, step.results[0])) by_channel(step.results[0], axis);
    }
  }
  std::vector<Watch> list;
  for (auto& [tensor, watch] : watches) {
    watch.by_token = at_products.contains(tensor) && watch.axis != ChannelAxis::second;
    watch.tensor = tensor;
    list.push_back(std::move(watch));
  }
  return list;
}

}  // namespace bitgauge::graph
