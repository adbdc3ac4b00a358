#include "graph/watch.h"

#include <algorithm>

#include "graph/activations.h"
#include "graph/channel_order.h"
#include "graph/layer.h"

namespace bitgauge::graph {

std::vector<Watch> watch_list(Model& model, const PlanOptions& also) {
  std::map<std::string, Watch> watches;
  std::set<std::string> at_products;
  // Statistics files do not record the axis, so the choice of it is part of their format.
  const auto by_channel = [&](const std::string& tensor, ChannelAxis axis) {
    watches.try_emplace(tensor, Watch{.range = false}).first->second.axis = axis;
  };
  const Editor editor(model.document());
  std::vector<PlanOptions> drafts{{.target = Target::portable}, {.target = Target::tensorrt}};
  if (std::ranges::count(drafts, also) == 0) drafts.insert(drafts.begin(), also);
  for (const PlanOptions& options : drafts) {
    const Plan plan = draft_plan(model, options);
    for (const std::string& tensor : plan.calibrated) watches[tensor].range = true;
    for (const Step& step : plan.steps) {
      const onnx::NodeProto& node = editor.node(step.node);
      if (step.kind == Step::Kind::product) at_products.insert({node.input(0), step.results[0]});
      const ChannelAxis axis = step.weight_axis ? input_channel_axis(editor, node) : ChannelAxis::none;
      if (axis == ChannelAxis::none) continue;
      by_channel(node.input(0), axis);
      const std::string& result = step.results[0];
      if (is(node, "Conv") && (activation_floor(editor, result) || is_gated(editor, result)))
        by_channel(result, axis);
    }
  }
  const ChannelOrder order(model);
  std::vector<Watch> list;
  for (auto& [tensor, watch] : watches) {
    watch.at_product = at_products.contains(tensor);
    watch.channels_first = order.is_first(tensor);
    watch.floor = activation_floor(editor, tensor);
    watch.tensor = tensor;
    list.push_back(std::move(watch));
  }
  return list;
}

}  // namespace bitgauge::graph
