#include "engine/links.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/numbers.h"
#include "ir/operators.h"

namespace bitgauge::engine {
namespace {

using ir::Node;
using operators::Step;
using Kind = Step::Kind;
using Steps = std::vector<Step>;

constexpr float infinity = std::numeric_limits<float>::infinity();

Step bounded(Step step, float low, float high) {
  step.low = low;
  step.high = high;
  return step;
}

Step quantizing(const Frame& frame, float scale, float zero, float lowest, float highest) {
  Step step = bounded(frame.step(Kind::quantize, 1 / scale), lowest - zero, highest - zero);
  step.zero = zero;
  return step;
}

Steps clip(const Frame& frame, const Node& node, float zero) {
  const bool is_integer = node.input(0)->dtype() == DType::uint8;
  const auto bound = [&](int index, float otherwise) {
    return node.input(index) != nullptr ? node.input(index)->scalar().value_or(NAN) : otherwise;
  };
  const float low = bound(1, is_integer ? 0 : -infinity);
  const float high = bound(2, is_integer ? 255 : infinity);
  if (!(low <= high)) return {};
  return {is_integer ? quantizing(frame, 1, zero, low, high) : bounded(frame.step(Kind::clamp), low, high)};
}

/// min(x, c) is c + min(x - c, 0), which a clamp can do for a bound that differs by channel.
Steps limit(const Frame& frame, bool is_upper, const std::vector<float>& bounds) {
  const bool is_one = std::ranges::count(bounds, bounds[0]) == std::ssize(bounds);
  const float bound = is_one ? bounds[0] : 0;
  Step clamp = bounded(frame.step(Kind::clamp), is_upper ? -infinity : bound, is_upper ? bound : infinity);
  if (is_one) return {clamp};
  // A bound that is far away would take the digits of the value with it.
  constexpr float farthest = 1e3F;
  if (std::ranges::any_of(bounds, [](float each) { return std::abs(each) > farthest; })) return {};
  Step back = frame.step(Kind::none);
  back.shift = bounds;
  std::ranges::transform(bounds, clamp.shift.begin(), std::negate());
  return {clamp, back};
}

Steps with_constant(const Frame& frame, ir::Use reads) {
  const Node& node = *reads.node;
  std::optional<std::vector<float>> numbers =
      node.inputs.size() == 2 ? frame.by_channel(node.input(1 - reads.input)) : std::nullopt;
  if (!numbers) return {};
  if (node.is_any({"Max", "Min"})) return limit(frame, node.is("Min"), *numbers);
  Step step = frame.step(Kind::none, node.is("Sub") && reads.input == 1 ? -1 : 1);
  for (float& number : *numbers) {
    if (node.is("Sub") && reads.input == 0) number = -number;
    if (node.is("Div")) number = 1 / number;
    if (!std::isfinite(number) || (node.is("Div") && reads.input == 1)) return {};
  }
  (node.is_any({"Div", "Mul"}) ? step.scale : step.shift) = std::move(*numbers);
  return {step};
}

Steps batch_normalisation(const Frame& frame, const Node& node) {
  std::vector<std::vector<float>> lists;
  for (int index = 1; index <= 4; ++index) {
    const std::optional<Floats> list = finite_floats(node.input(index));
    if (!list || std::ssize(list->values) != frame.channels) return {};
    lists.push_back(list->values);
  }
  if (frame.channel_axis() != 1 || node.integer("training_mode", 0) != 0) return {};
  Step step = frame.step(Kind::none);
  for (std::int64_t c = 0; c < frame.channels; ++c) {
    step.scale[c] = lists[0][c] / std::sqrt(lists[3][c] + node.number("epsilon", 1e-5F));
    step.shift[c] = lists[1][c] - lists[2][c] * step.scale[c];
  }
  return {step};
}

Steps runtime_operator(const Frame& frame, const Node& node) {
  if (node.op_type != "Gelu" && node.op_type != "BiasGelu" && node.op_type != "FastGelu") return {};
  Step step = frame.step(node.op_type == "FastGelu" ? Kind::tanh_gelu : Kind::gelu);
  if (node.input(1) == nullptr) return {step};
  const std::optional<std::vector<float>> bias = frame.by_channel(node.input(1));
  if (!bias) return {};
  step.shift = *bias;
  return {step};
}

}  // namespace

Steps steps_for(const Frame& frame, ir::Use reads, float zero) {
  const Node& node = *reads.node;
  if (node.outputs.size() != 1) return {};
  if (const std::optional<Rounding> rounding = reads.input == 0 ? rounding_of(node) : std::nullopt) {
    if (node.is("QuantizeLinear")) return {quantizing(frame, rounding->scale, rounding->zero, 0, 255)};
    return {frame.step(Kind::none, rounding->scale, (zero - rounding->zero) * rounding->scale)};
  }
  if (node.is("Clip") && reads.input == 0) return clip(frame, node, zero);
  if (reads.value().dtype() != DType::float32) return {};
  if (node.is_any({"Add", "Div", "Max", "Min", "Mul", "Sub"})) return with_constant(frame, reads);
  if (reads.input != 0) return {};

  if (node.domain == ir::microsoft_domain) return runtime_operator(frame, node);
  if (node.is("BatchNormalization")) return batch_normalisation(frame, node);
  if (node.is_any({"Identity", "Sum"}) && node.inputs.size() == 1) return {frame.step(Kind::none)};
  if (node.is("Neg")) return {frame.step(Kind::none, -1)};
  if (node.is("Relu")) return {bounded(frame.step(Kind::clamp), 0, infinity)};
  if (node.is("HardSigmoid"))
    return {bounded(frame.step(Kind::clamp, node.number("alpha", 0.2F), node.number("beta", 0.5F)), 0, 1)};
  if (node.is("HardSwish")) return {frame.step(Kind::hard_swish)};
  if (node.is("Sigmoid")) return {frame.step(Kind::sigmoid)};
  if (node.is("Gelu"))
    return {frame.step(node.text("approximate", "none") == "tanh" ? Kind::tanh_gelu : Kind::gelu)};
  if (!node.is("LeakyRelu")) return {};
  Step step = frame.step(Kind::leaky_relu);
  step.factor = node.number("alpha", 0.01F);
  return {step};
}

}  // namespace bitgauge::engine
