#include "graph/layer.h"

#include <algorithm>

namespace bitgauge::graph {

ChannelAxis input_channel_axis(const Editor& editor, const onnx::NodeProto& node) {
  const auto convolves = [&](int reader) { return is(editor.node(reader), "Conv"); };
  if (is(node, "Conv")) return ChannelAxis::second;
  if (is(node, "ConvTranspose") || int_attribute(node, "transA", 0) != 0 ||
      std::ranges::any_of(editor.consumers(node.input(0)), convolves))
    return ChannelAxis::none;
  return ChannelAxis::last;
}

int weight_limit(const onnx::NodeProto& node, const FilterLayout& layout, Target target) {
  // Depthwise kernels widen before they add.
  const bool depthwise =
      is(node, "Conv") && layout.filters > 1 && layout.span == 1 && layout.groups == layout.filters;
  return target == Target::portable && !depthwise ? unsaturated_limit : 127;
}

FilterLayout filter_layout(const Editor& editor, const Step& step) {
  const onnx::NodeProto& node = editor.node(step.node);
  return {editor.constant_shape(node.input(1)).value_or(Dims{1, 1}), step.weight_axis.value_or(0),
          int_attribute(node, "group", 1)};
}

const observe::Channels* input_channels(const Editor& editor, const Step& step,
                                        const Calibration& calibration) {
  if (!step.weight_axis) return nullptr;
  const onnx::NodeProto& node = editor.node(step.node);
  return calibration.channels_of(node.input(0), input_channel_axis(editor, node),
                                 filter_layout(editor, step).inputs());
}

bool can_correct_bias(const Editor& editor, const Step& step, Target target) {
  return target != Target::tensorrt && (step.bias || !is(editor.node(step.node), "MatMul"));
}

}  // namespace bitgauge::graph
