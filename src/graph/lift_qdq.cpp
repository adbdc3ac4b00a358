#include <algorithm>
#include <cmath>

#include "graph/rewrites.h"

namespace bitgauge::graph {
namespace {

/// The constant operands of one Q or DQ node.
struct Operands {
  std::vector<float> scales;
  std::vector<float> zero_points;
  std::int64_t axis = 0;
  DType type = DType::uint8;

  bool operator==(const Operands&) const = default;
};

std::optional<Operands> operands_of(const Editor& editor, const onnx::NodeProto& node, DType default_type) {
  const std::optional<Dims> shape = editor.constant_shape(node.input(1));
  if (!shape || shape->size() > 1 || int_attribute(node, "block_size", 0) != 0) return std::nullopt;
  Operands operands{.scales = editor.constant(node.input(1)).values, .type = default_type};
  operands.zero_points.resize(operands.scales.size());
  if (operands.scales.size() != 1) operands.axis = int_attribute(node, "axis", 1);
  if (const std::string& zero = input_of(node, 2); !zero.empty()) {
    const std::optional<DType> type = editor.dtype(zero);
    if (editor.initializer(zero) == nullptr || !type) return std::nullopt;
    operands.zero_points = editor.constant(zero).values;
    operands.type = *type;
  }
  const bool valid =
      !operands.scales.empty() && operands.zero_points.size() == operands.scales.size() &&
      std::ranges::all_of(operands.scales, [](float scale) { return std::isnormal(scale) && scale > 0; });
  return valid ? std::optional(operands) : std::nullopt;
}

/// A DQ node with what feeds it: stored integers, or a Q node and perhaps a Clip of its integers.
struct Pattern {
  Operands operands;
  std::string source;
  bool stored = false;
  float lowest = 0;
  float highest = 0;
};

std::optional<Pattern> match(const Editor& editor, const onnx::NodeProto& dequantize) {
  if (const std::string& input = dequantize.input(0); editor.initializer(input) != nullptr) {
    const DType type = editor.dtype(input).value_or(DType::float32);
    const auto operands = operands_of(editor, dequantize, type);
    if (!operands || operands->type != type) return std::nullopt;
    if (type != DType::int8 && type != DType::uint8 && type != DType::int32) return std::nullopt;
    return Pattern{*operands, input, true};
  }

  int index = editor.producer(dequantize.input(0));
  const onnx::NodeProto* clip = index >= 0 && is(editor.node(index), "Clip") ? &editor.node(index) : nullptr;
  if (clip != nullptr) index = editor.producer(clip->input(0));
  if (index < 0 || !is(editor.node(index), "QuantizeLinear")) return std::nullopt;
  const onnx::NodeProto& quantize = editor.node(index);
  const DType type = dtype_of(int_attribute(quantize, "output_dtype", 0)).value_or(DType::uint8);
  const auto operands = operands_of(editor, quantize, type);
  if (!operands || operands != operands_of(editor, dequantize, type)) return std::nullopt;
  if (operands->type != DType::int8 && operands->type != DType::uint8) return std::nullopt;

  Pattern pattern{*operands, quantize.input(0), false, operands->type == DType::int8 ? -128.0F : 0.0F};
  pattern.highest = pattern.lowest + 255;
  for (const auto& [position, bound] : {std::pair{1, &pattern.lowest}, {2, &pattern.highest}}) {
    if (clip == nullptr || input_of(*clip, position).empty()) continue;
    const std::optional<float> value = editor.scalar(clip->input(position));
    if (!value || editor.dtype(clip->input(position)) != operands->type) return std::nullopt;
    *bound = *value;
  }
  return pattern.lowest <= pattern.highest ? std::optional(pattern) : std::nullopt;
}

void become_identity(onnx::NodeProto& node, const std::string& input) {
  node.set_op_type("Identity");
  node.clear_attribute();
  node.clear_input();
  node.add_input(input);
}

void lift_weight(Editor& editor, onnx::NodeProto& node, const Pattern& pattern) {
  const auto& [scales, zero_points, given_axis, type] = pattern.operands;
  Constant weight = editor.constant(pattern.source);
  const std::int64_t axis = given_axis < 0 ? given_axis + weight.shape.size() : given_axis;
  if (scales.size() > 1 &&
      (axis < 0 || axis >= weight.shape.size() || weight.shape[axis] != std::ssize(scales)))
    return;

  const Dims runs = scales.size() > 1 ? weight.shape : Dims{1, std::ssize(weight.values)};
  for_each_channel_run(runs, axis, [&](auto channel, auto begin, auto end) {
    for (float& value : std::span(weight.values).subspan(begin, end - begin)) {
      if (!pattern.stored)
        value = std::clamp(std::nearbyint(value / scales[channel]) + zero_points[channel], pattern.lowest,
                           pattern.highest);
      value = (value - zero_points[channel]) * scales[channel];
    }
  });
  const std::string name = editor.add_constant(pattern.source + "_rounded", weight);
  become_identity(node, name);
  if (type == DType::int32) return;  // A bias: its scale follows from its layer's.
  WeightParameters& learned = editor.document().learned_weights[name] = {scales, {}, static_cast<int>(axis)};
  for (const float zero : zero_points)
    learned.zero_points.push_back(static_cast<std::int8_t>(zero - (type == DType::uint8 ? 128 : 0)));
}

void lift_activation(Editor& editor, onnx::NodeProto& node, const Pattern& pattern) {
  if (pattern.operands.scales.size() > 1) return;
  const auto as_uint8 = [&](float value) {
    return static_cast<int>(value) + (pattern.operands.type == DType::int8 ? 128 : 0);
  };
  editor.document().learned_activations[node.output(0)] = {
      pattern.operands.scales[0], as_uint8(pattern.operands.zero_points[0]), as_uint8(pattern.lowest),
      as_uint8(pattern.highest)};
  become_identity(node, pattern.source);
}

}  // namespace

void lift_qdq(Editor& editor) {
  // Models whose Q node feeds a DQ node for each reader get one tensor back, for all of them.
  std::map<std::string, std::pair<std::string, Operands>> lifted;
  for (int index = 0; index < editor.node_count(); ++index) {
    onnx::NodeProto& node = editor.node(index);
    const auto pattern = is(node, "DequantizeLinear") ? match(editor, node) : std::nullopt;
    if (!pattern) continue;
    if (editor.initializer(pattern->source) != nullptr) {
      lift_weight(editor, node, *pattern);
      continue;
    }
    const auto [first, is_first] = lifted.try_emplace(node.input(0), node.output(0), pattern->operands);
    if (is_first || first->second.second != pattern->operands || editor.escapes(node.output(0))) {
      lift_activation(editor, node, *pattern);
      continue;
    }
    for (const int reader : editor.consumers(node.output(0))) {
      std::ranges::replace(*editor.node(reader).mutable_input(), node.output(0), first->second.first);
    }
  }
}

}  // namespace bitgauge::graph
