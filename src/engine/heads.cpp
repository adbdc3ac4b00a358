#include "engine/heads.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/numbers.h"
#include "ir/operators.h"

namespace bitgauge::engine {
namespace {

using ir::Node;
using ir::Value;
using operators::Step;
using passes::fusion::Integers;
using Result = std::optional<Fused>;

/// Whether our integer products are as fast as ONNX Runtime's, which has kernels for AMX and for Arm.
bool has_fast_products([[maybe_unused]] const Node& node) {
#ifdef __x86_64__
  return node.is("Conv") || __builtin_cpu_supports("amx-int8") == 0;
#else
  return false;
#endif
}

Fused begin(const Node& node, std::string op_type, const Frame& frame, std::vector<Value*> inputs) {
  return {&node, std::move(op_type),
          frame, std::move(inputs),
          {},    {{frame.step(Step::Kind::none), node.output()}}};
}

/// A list of one finite number for each channel, which may be left out.
bool read_list(const Value* list, std::vector<float>& numbers) {
  if (list == nullptr) return true;
  const std::optional<Floats> floats = finite_floats(list);
  if (!floats || floats->shape != Dims{std::ssize(numbers)}) return false;
  numbers = floats->values;
  return true;
}

/// Reads bytes if both operands are integers.
Fused begin_layer(const Node& node, std::string op_type, const Frame& frame, const StoredWeight& weight) {
  Readable input(node.input(0));
  if (weight.constant->dtype() != DType::int8) input.value = node.input(0), input.rounding = {1, 0};
  Fused fused = begin(node, std::move(op_type), frame, {input.value, weight.constant});
  fused.attributes = {{"zero_point", static_cast<std::int64_t>(input.rounding.zero)},
                      {"by_columns", std::int64_t{weight.filter_axis}}};
  std::ranges::transform(weight.scales, fused.links[0].step.scale.begin(),
                         [&](float scale) { return scale * input.rounding.scale; });
  return fused;
}

bool is_left_to_runtime(const Fused& layer) {
  return layer.op_type == "Product" && layer.inputs[0]->dtype() == DType::uint8 &&
         !has_fast_products(*layer.head);
}

/// The stride, the dilation and the two paddings of each axis.
std::optional<Integers> window_of(Editor& editor, const Node& node, const Integers& taps) {
  const std::size_t axes = taps.size();
  const auto list = [&](const char* name, std::size_t count, std::int64_t otherwise) {
    const Integers* given = node.find<Integers>(name);
    return given != nullptr && given->size() == count ? *given : Integers(count, otherwise);
  };
  const Integers strides = list("strides", axes, 1);
  const Integers dilations = list("dilations", axes, 1);
  Integers pads = list("pads", 2 * axes, 0);
  const std::string padding = node.text("auto_pad", "NOTSET");
  const Lengths* input = editor.shapes.of(node.input(0), axes + 2);
  Integers window;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (strides[axis] < 1) return std::nullopt;
    if (padding.starts_with("SAME")) {
      const std::int64_t length = strides[axis] == 1 ? 1
                                  : input != nullptr ? (*input)[axis + 2].number().value_or(0)
                                                     : 0;
      if (length == 0) return std::nullopt;
      const std::int64_t all =
          std::max<std::int64_t>((taps[axis] - 1) * dilations[axis] - (length - 1) % strides[axis], 0);
      pads[axis] = padding == "SAME_UPPER" ? all / 2 : all - all / 2;
      pads[axis + axes] = all - pads[axis];
    }
    window.insert(window.end(), {strides[axis], dilations[axis], pads[axis], pads[axis + axes]});
  }
  return window;
}

Result convolution(Editor& editor, const Node& node) {
  /// So few channels are interleaved while a band is copied, where more are worth a Transpose.
  constexpr std::int64_t most_planes = 4;
  const std::optional<StoredWeight> weight = stored_weight(node.input(1), 0);
  const std::optional<Frame> frame = Frame::of(editor, node.output(), true);
  if (!weight || !frame) return std::nullopt;
  const Dims& shape = weight->shape;
  const std::int64_t groups = node.integer("group", 1);
  if (shape.size() != frame->rank() || shape.size() > 4 ||
      (groups != 1 && (groups != shape[0] || shape[1] != 1)))
    return std::nullopt;
  const std::optional<Integers> window = window_of(editor, node, {shape.begin() + 2, shape.end()});
  Fused fused = begin_layer(node, groups == 1 ? "Product" : "Depthwise", *frame, *weight);
  if (!window || !read_list(node.input(2), fused.links[0].step.shift) || is_left_to_runtime(fused))
    return std::nullopt;
  Value*& input = fused.inputs[0];
  const bool is_planar = groups == 1 && shape[1] <= most_planes && !lies_channels_last(input);
  if (!is_planar) input = with_channels_last(editor, input, frame->rank());
  fused.attributes.insert(fused.attributes.end(), {{"window", *window}, {"planar", std::int64_t{is_planar}}});
  return fused;
}

Result product(Editor& editor, const Node& node) {
  const std::optional<StoredWeight> weight =
      stored_weight(node.input(1), node.integer("transB", 0) != 0 ? 0 : 1);
  const std::optional<Frame> frame = Frame::of(editor, node.output(), false);
  if (!weight || !frame || weight->shape.size() != 2 || weight->constant->dtype() != DType::int8 ||
      node.integer("transA", 0) != 0 || node.number("alpha", 1) != 1 || node.number("beta", 1) != 1)
    return std::nullopt;
  Fused fused = begin_layer(node, "Product", *frame, *weight);
  if (node.input(2) != nullptr) {
    std::optional<std::vector<float>> bias = frame->by_channel(node.input(2));
    if (!bias) return std::nullopt;
    fused.links[0].step.shift = std::move(*bias);
  }
  fused.attributes.push_back({"planar", std::int64_t{0}});
  return is_left_to_runtime(fused) ? std::nullopt : Result(fused);
}

bool averages_positions(Editor& editor, const Node& node, int rank) {
  if (node.is("GlobalAveragePool")) return true;
  const Integers* attribute = node.find<Integers>("axes");
  Integers axes =
      attribute != nullptr ? *attribute : editor.shapes.numbers(node.input(1)).value_or(Integers());
  for (std::int64_t& axis : axes) axis = passes::fusion::settle_axis(axis, rank);
  Integers positions(rank - 2);
  std::iota(positions.begin(), positions.end(), 2);
  return node.integer("keepdims", 1) != 0 && std::ranges::is_permutation(axes, positions);
}

/// A pool of one of our own results, whose scale and zero point can be applied afterwards.
Result begin_pool(Editor& editor, const Node& node, std::string op_type) {
  const auto& [input, rounding] = Readable(node.input(0));
  const std::optional<Frame> frame = Frame::of(editor, node.output(), true);
  if (!frame || !lies_channels_last(input) || node.outputs.size() != 1) return std::nullopt;
  Fused fused = begin(node, std::move(op_type), *frame, {with_channels_last(editor, input, frame->rank())});
  fused.links[0].step = frame->step(Step::Kind::none, rounding.scale, -rounding.zero * rounding.scale);
  return fused;
}

Result average(Editor& editor, const Node& node) {
  const Result fused = begin_pool(editor, node, "Average");
  return fused && averages_positions(editor, node, fused->frame.rank()) ? fused : std::nullopt;
}

Result maximum(Editor& editor, const Node& node) {
  Result fused = begin_pool(editor, node, "Maximum");
  const Integers* taps = node.find<Integers>("kernel_shape");
  if (!fused || taps == nullptr || taps->size() > 2) return std::nullopt;
  std::optional<Integers> window = window_of(editor, node, *taps);
  const Lengths* input = editor.shapes.of(node.input(0), taps->size() + 2);
  if (!window || input == nullptr) return std::nullopt;
  // A last window that overhangs is the same as more padding, unless it would begin in the padding.
  for (std::size_t axis = 0; axis < taps->size() && node.integer("ceil_mode", 0) != 0; ++axis) {
    const std::span settings(&(*window)[4 * axis], 4);
    const std::int64_t reach = ((*taps)[axis] - 1) * settings[1] + 1;
    if (settings[3] + settings[0] > reach || node.text("auto_pad", "NOTSET") != "NOTSET") return std::nullopt;
    settings[3] += settings[0] - 1;
  }
  fused->attributes = {{"window", *window}, {"taps", *taps}};
  return fused;
}

Result normalisation(Editor& editor, const Node& node) {
  constexpr float usual_epsilon = 1e-5F;
  const std::optional<Frame> frame = Frame::of(editor, node.output(), false);
  if (!frame || node.outputs.size() != 1 ||
      passes::fusion::settle_axis(node.integer("axis", -1), frame->rank()) != frame->rank() - 1)
    return std::nullopt;
  Fused fused = begin(node, "Normalisation", *frame, {node.input(0)});
  fused.attributes = {{"epsilon", node.number("epsilon", usual_epsilon)},
                      {"centres", std::int64_t{node.is("LayerNormalization")}}};
  Step& step = fused.links[0].step;
  return read_list(node.input(1), step.scale) && read_list(node.input(2), step.shift) ? Result(fused)
                                                                                      : std::nullopt;
}

Result attention(Editor& editor, const Node& node) {
  constexpr int bias_input = 5;
  const std::optional<Frame> frame = Frame::of(editor, node.output(), false);
  const std::int64_t heads = node.integer("num_heads", 0);
  if (!frame || heads < 1 || node.outputs.size() != 1 || node.integer("unidirectional", 0) != 0)
    return std::nullopt;
  for (int index = 0; index < std::max<int>(3, std::ssize(node.inputs)); ++index) {
    const Lengths* shape = editor.shapes.of(node.input(index), 3);
    if (index < 3 ? shape == nullptr || shape->back() != frame->channels
                  : index != bias_input && node.input(index) != nullptr)
      return std::nullopt;
  }
  Fused fused = begin(node, "Attention", *frame, {node.input(0), node.input(1), node.input(2)});
  if (Value* bias = node.input(bias_input)) {
    const bool is_expanded = passes::fusion::comes_from(bias, "Expand") &&
                             editor.shapes.of(bias->producer->input(0), 4) != nullptr;
    fused.inputs.push_back(is_expanded ? bias->producer->input(0) : bias);
  }
  const float scale = node.number("scale", 0);
  const std::int64_t size = frame->channels / heads;
  fused.attributes = {{"heads", heads},
                      {"scale", scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(size))},
                      {"has_bias", std::ssize(fused.inputs) - 3}};
  return fused;
}

}  // namespace

Result begin_with(Editor& editor, const Node& node) {
  if (node.is("Conv")) return convolution(editor, node);
  if (node.is_any({"Gemm", "MatMul"})) return product(editor, node);
  if (node.is("MaxPool")) return maximum(editor, node);
  if (node.is_any({"GlobalAveragePool", "ReduceMean"})) return average(editor, node);
  if (node.is_any({"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}))
    return normalisation(editor, node);
  if (node.domain == ir::microsoft_domain && node.op_type == "MultiHeadAttention")
    return attention(editor, node);
  return std::nullopt;
}

}  // namespace bitgauge::engine
