#include "graph/channel_order.h"

#include <algorithm>
#include <set>

#include "graph/document.h"

namespace bitgauge::graph {
namespace {

constexpr std::int64_t second_axis = 1;
constexpr std::int64_t last_axis = -1;

/// The axis of the channels, for the tensors where it is known.
using Axes = std::unordered_map<std::string, std::int64_t>;

bool has_axis(const Axes& axes, const std::string& tensor, std::int64_t axis) {
  const auto found = axes.find(tensor);
  return found != axes.end() && found->second == axis;
}

bool convolves(const onnx::NodeProto& node) { return is(node, "Conv") || is(node, "ConvTranspose"); }

bool keeps_axes(const onnx::NodeProto& node) {
  // clang-format off
  static const std::set<std::string_view> op_types{
      "Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Celu", "Clip", "Concat", "DequantizeLinear",
      "Div", "Dropout", "Elu", "Erf", "Exp", "Gelu", "GlobalAveragePool", "GroupNormalization", "HardSigmoid",
      "HardSwish", "Identity", "InstanceNormalization", "LayerNormalization", "LeakyRelu", "Log", "LogSoftmax",
      "LpNormalization", "Max", "MaxPool", "Min", "Mish", "Mul", "Neg", "PRelu", "Pad", "Pow", "QuantizeLinear",
      "RMSNormalization", "Relu", "Resize", "Selu", "Sigmoid", "Slice", "Softmax", "Softplus", "Split", "Sqrt",
      "Sub", "Sum", "Tanh", "Where"};
  // clang-format on
  return is_standard(node) && op_types.contains(node.op_type());
}

std::optional<std::int64_t> after_transpose(const onnx::NodeProto& node, std::int64_t axis) {
  const onnx::AttributeProto* order = find_attribute(node, "perm");
  if (order == nullptr) return std::nullopt;
  const std::int64_t last = order->ints_size() - 1;
  const auto found = std::ranges::find(order->ints(), axis == last_axis ? last : axis);
  if (found == order->ints().end()) return std::nullopt;
  const std::int64_t moved = found - order->ints().begin();
  return moved == last ? last_axis : moved;
}

std::optional<std::int64_t> axis_of_result(const onnx::NodeProto& node, const Axes& axes) {
  if (convolves(node)) return second_axis;
  if (is(node, "MatMul") || is(node, "Gemm")) {
    // After a convolution, a product mixes the positions and leaves the channels where they are.
    return has_axis(axes, input_of(node, 0), second_axis) ? second_axis : last_axis;
  }
  if (!is(node, "Transpose") && !keeps_axes(node)) return std::nullopt;
  std::optional<std::int64_t> axis;
  for (const std::string& input : node.input()) {
    const auto found = axes.find(input);
    if (found == axes.end()) continue;
    if (axis && axis != found->second) return std::nullopt;
    axis = found->second;
  }
  return axis && is(node, "Transpose") ? after_transpose(node, *axis) : axis;
}

}  // namespace

ChannelOrder::ChannelOrder(const Model& model) {
  const auto& nodes = model.document().proto.graph().node();
  for (const onnx::NodeProto& node : nodes) {
    if (convolves(node)) axes_[input_of(node, 0)] = second_axis;
  }
  for (const onnx::NodeProto& node : nodes) {
    const std::optional<std::int64_t> axis = axis_of_result(node, axes_);
    for (const std::string& output : node.output()) {
      if (axis && !output.empty()) axes_.try_emplace(output, *axis);
    }
  }
}

bool ChannelOrder::is_first(const std::string& tensor) const { return has_axis(axes_, tensor, second_axis); }

bool ChannelOrder::is_last(const std::string& tensor) const { return has_axis(axes_, tensor, last_axis); }

}  // namespace bitgauge::graph
