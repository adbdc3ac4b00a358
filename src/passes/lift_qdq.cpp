#include <algorithm>
#include <cmath>
#include <map>

#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

using ir::Node;
using ir::Value;

/// The constant operands of one Q or DQ node.
struct Operands {
  std::vector<float> scales;
  std::vector<float> zero_points;
  std::int64_t axis = 0;
  DType type = DType::uint8;

  bool operator==(const Operands&) const = default;
};

/// `type` is that of the integers if there is no zero point to tell. Nothing for types such as INT4 and FP8,
/// or for blocks.
std::optional<Operands> operands_of(const Node& node, std::optional<DType> type) {
  const ir::Constant* scales = node.float32(1);
  if (scales == nullptr || scales->shape.size() > 1 || node.integer("block_size", 0) != 0)
    return std::nullopt;
  Operands operands{.scales = scales->floats().values};
  operands.zero_points.resize(operands.scales.size());
  if (operands.scales.size() != 1) operands.axis = node.integer("axis", 1);
  if (const Value* zero = node.input(2)) {
    if (!zero->constant || !zero->constant->is_readable()) return std::nullopt;
    operands.zero_points = zero->constant->floats().values;
    type = zero->dtype();
  }
  if (!type || operands.scales.empty() || operands.zero_points.size() != operands.scales.size() ||
      !std::ranges::all_of(operands.scales, [](float scale) { return std::isnormal(scale) && scale > 0; }))
    return std::nullopt;
  operands.type = *type;
  return operands;
}

/// A DQ node with what feeds it: stored integers, or a Q node and perhaps a Clip of its integers.
struct Pattern {
  Operands operands;
  Value* source;
  bool stored = false;
  float lowest = 0;
  float highest = 0;
};

std::optional<Pattern> match(const Node& dequantize) {
  Value& input = *dequantize.input(0);
  if (dequantize.output() == nullptr || !dequantize.output()->may_be_float32()) return std::nullopt;
  if (input.constant) {
    const auto operands = operands_of(dequantize, input.dtype());
    if (!operands || operands->type != input.dtype()) return std::nullopt;
    if (operands->type != DType::int8 && operands->type != DType::uint8 && operands->type != DType::int32)
      return std::nullopt;
    return Pattern{*operands, &input, true};
  }

  const Node* clip = input.producer != nullptr && input.producer->is("Clip") ? input.producer : nullptr;
  const Node* quantize = clip != nullptr ? clip->parent(0) : input.producer;
  if (quantize == nullptr || !quantize->is("QuantizeLinear") || !quantize->input(0)->may_be_float32())
    return std::nullopt;
  const std::int64_t asked = quantize->integer("output_dtype", 0);
  const std::optional<DType> type = asked == 0 ? DType::uint8 : ir::dtype_of(static_cast<int>(asked));
  const auto operands = operands_of(*quantize, type);
  if (!operands || operands != operands_of(dequantize, type)) return std::nullopt;
  if (operands->type != DType::int8 && operands->type != DType::uint8) return std::nullopt;

  Pattern pattern{*operands, quantize->input(0), false, operands->type == DType::int8 ? -128.0F : 0.0F};
  pattern.highest = pattern.lowest + 255;
  for (const auto& [position, bound] : {std::pair{1, &pattern.lowest}, {2, &pattern.highest}}) {
    if (clip == nullptr || clip->input(position) == nullptr) continue;
    const std::optional<float> value = clip->input(position)->scalar();
    if (!value || clip->input(position)->dtype() != operands->type) return std::nullopt;
    *bound = *value;
  }
  return pattern.lowest <= pattern.highest ? std::optional(pattern) : std::nullopt;
}

/// Null if the scales do not fit the weight.
Value* rounded_weight(ir::Model& model, const Pattern& pattern, const ir::Constant& source) {
  const auto& [scales, zero_points, given_axis, type] = pattern.operands;
  if (!source.is_readable()) return nullptr;
  Floats weight = source.floats();
  const std::int64_t axis = given_axis < 0 ? given_axis + weight.shape.size() : given_axis;
  if (scales.size() > 1 &&
      (axis < 0 || axis >= weight.shape.size() || weight.shape[axis] != std::ssize(scales)))
    return nullptr;

  const Dims runs = scales.size() > 1 ? weight.shape : Dims{1, std::ssize(weight.values)};
  for_each_channel_run(runs, axis, [&](auto channel, auto begin, auto end) {
    for (float& value : std::span(weight.values).subspan(begin, end - begin)) {
      if (!pattern.stored)
        value = std::clamp(std::nearbyint(value / scales[channel]) + zero_points[channel], pattern.lowest,
                           pattern.highest);
      value = (value - zero_points[channel]) * scales[channel];
    }
  });
  Value& rounded = model.add_constant(pattern.source->name + "_rounded", ir::Constant::of(weight));
  if (type == DType::int32) return &rounded;  // A bias: its scale follows from its layer's.
  formats::WeightParameters learned{scales, {}, static_cast<int>(axis)};
  for (const float zero : zero_points)
    learned.zero_points.push_back(static_cast<std::int8_t>(zero - (type == DType::uint8 ? 128 : 0)));
  rounded.learned_weight = std::move(learned);
  return &rounded;
}

void lift_activation(ir::Model& model, Node& node, const Pattern& pattern) {
  const auto as_uint8 = [&](float value) {
    return static_cast<int>(value) + (pattern.operands.type == DType::int8 ? 128 : 0);
  };
  node.output()->learned_activation = {pattern.operands.scales[0], as_uint8(pattern.operands.zero_points[0]),
                                       as_uint8(pattern.lowest), as_uint8(pattern.highest)};
  model.become(node, "Identity", {pattern.source});
}

/// A DQ node whose scale is not that of its Q node multiplies too, as in an integer HardSigmoid.
void split_off_factor(ir::Model& model, Node& node) {
  const Node* quantize = node.parent(0);
  if (quantize == nullptr || !quantize->is("QuantizeLinear")) return;
  const auto theirs = operands_of(*quantize, DType::uint8);
  const auto own = operands_of(node, DType::uint8);
  if (!theirs || !own || own->scales.size() != 1 || own->zero_points != theirs->zero_points || own == theirs)
    return;
  Value& output = *node.output();
  const Floats factor{{}, {own->scales[0] / theirs->scales[0]}};
  model.set_input(node, 1, quantize->input(1));
  Value& unscaled = model.detach(output, output.name + "_unscaled");
  model.add_node(*node.graph, "Mul",
                 {&unscaled, &model.add_constant(output.name + "_factor", ir::Constant::of(factor))}, output);
}

}  // namespace

void lift_qdq(ir::Model& model) {
  // Models whose integers feed a DQ node for each reader get one value back, for all of them.
  std::map<const Value*, std::pair<Value*, Operands>> lifted;
  for (Node* node : model.nodes()) {
    if (node->is("DequantizeLinear") && node->output() != nullptr) split_off_factor(model, *node);
    const auto pattern = node->is("DequantizeLinear") ? match(*node) : std::nullopt;
    if (!pattern) continue;
    const Value* integers = node->input(0);
    const auto earlier = lifted.find(integers);
    Value* const same = earlier != lifted.end() && earlier->second.second == pattern->operands
                            ? earlier->second.first
                            : nullptr;

    if (const std::optional<ir::Constant>& weight = pattern->source->constant) {
      Value* const rounded = same != nullptr ? same : rounded_weight(model, *pattern, *weight);
      if (rounded == nullptr) continue;
      model.become(*node, "Identity", {rounded});
      lifted.try_emplace(integers, rounded, pattern->operands);
    } else if (same != nullptr && same->graph == node->graph && !node->output()->is_output) {
      model.replace_uses(*node->output(), *same);
    } else if (pattern->operands.scales.size() == 1) {
      lift_activation(model, *node, *pattern);
      lifted.try_emplace(integers, node->output(), pattern->operands);
    }
  }
}

}  // namespace bitgauge::passes
