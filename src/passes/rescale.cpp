#include "passes/rescale.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::passes {
namespace {

using ir::Layer;
using ir::Node;
using ir::Use;
using ir::Value;
using Factors = std::vector<float>;

/// The layer whose result, after its bias and clamp, is `tensor`.
Divisor layer_behind(const Value& tensor, const ir::MayJoin& may_change) {
  Node* node = tensor.producer;
  if (node != nullptr && node->is_any({"Relu", "Clip"})) node = node->parent(0);
  if (node != nullptr && node->is("Add")) node = node->parent(node->float32(0) != nullptr ? 1 : 0);
  if (node == nullptr || !node->is_any({"Conv", "Gemm", "MatMul"}) || !may_change(*node)) return {};
  const std::optional<Layer> layer = layer_of(*node, may_change);
  if (!layer || layer->has_odd_bias || is_shared(layer->weight) || layer->weight.value().learned_weight)
    return {};
  const std::optional<ir::Clamp> clamp = clamp_after(layer->output(), may_change);
  if (&tensor != (clamp ? clamp->nodes.back()->output() : &layer->output()) || (clamp && clamp->min != 0))
    return {};
  return {layer, clamp};
}

/// Of `x * gain + offset`, as one LayerNormalization or spelled out. Empty if `tensor` is anything else.
std::vector<Use> gain_and_offset(const Value* tensor, std::int64_t channels) {
  std::vector<Use> uses;
  while (Node* const node = tensor->producer) {
    const auto fits = [&](int input) {
      return node->float32(input) != nullptr && node->float32(input)->shape == Dims{channels};
    };
    const int position = fits(1) ? 1 : 0;
    if (!fits(position) || tensor->learned_activation) break;
    uses.push_back({node, position});
    if (node->is("Mul")) return uses;
    if (node->is_any({"LayerNormalization", "RMSNormalization"}) && position == 1 &&
        node->output() == tensor) {
      if (fits(2)) uses.push_back({node, 2});
      if (fits(2) || node->input(2) == nullptr) return uses;
    }
    if (!node->is("Add")) break;
    tensor = node->input(1 - position);
    if (tensor->sole_reader() != node) break;
  }
  return {};
}

/// A new constant takes the result, because the old one may be shared.
void change(ir::Model& model, Use use, std::function<void(Factors&)> how) {
  const Value& given = use.value();
  model.set_input(*use.node, use.input,
                  &model.add_constant(given.name + "_rescaled", given.float32()->changed(std::move(how))));
  use.value().home = given.home;
}

void divide_vector(ir::Model& model, Use use, const Factors& factors) {
  change(model, use, [factors](Factors& values) {
    std::ranges::transform(values, factors, values.begin(), std::divides());
  });
}

void divide_filters(ir::Model& model, const Layer& layer, const Factors& factors) {
  change(model, layer.weight.use, [factors, layout = layer.weight.layout](Factors& values) {
    layout.for_all(std::span(values),
                   [&](float& value, std::int64_t filter, std::int64_t) { value /= factors[filter]; });
  });
  if (layer.bias) divide_vector(model, *layer.bias, factors);
}

/// Adds `to = op_type(from, numbers)`, with a number for each channel of the tensors around `layer`.
Node& add_by_channel(ir::Model& model, const std::string& op_type, Value& from, Factors numbers, Value& to,
                     const Layer& layer) {
  Dims shape{std::ssize(numbers)};
  for (int axis = 2; axis < layer.weight.constant().shape.size(); ++axis) shape.push_back(1);
  Value& constant =
      model.add_constant(to.name + "_factors", ir::Constant::of(Floats{shape, std::move(numbers)}));
  return model.add_node(*layer.node->graph, op_type, {&from, &constant}, to);
}

Factors over(float numerator, Factors factors) {
  for (float& factor : factors) factor = numerator / factor;
  return factors;
}

}  // namespace

Divisor find_divisor(std::span<const Layer> readers, const ir::MayJoin& may_change) {
  const Value& tensor = readers[0].input();
  const auto reads_values = [](const Use& use) { return !use.node->is("Shape"); };
  if (tensor.is_output || tensor.learned_activation ||
      std::ranges::count_if(tensor.uses, reads_values) != std::ssize(readers))
    return {};
  const bool convolved = readers[0].node->is("Conv");
  const std::int64_t channels = readers[0].weight.layout.inputs();
  Divisor divisor = layer_behind(tensor, may_change);
  if (!divisor.producer)
    return {.constants = convolved ? std::vector<Use>() : gain_and_offset(&tensor, channels)};
  const bool same_channels =
      divisor.producer->node->is("Conv") == convolved && divisor.producer->weight.layout.filters == channels;
  return same_channels ? divisor : Divisor{};
}

Value& divide_input(ir::Model& model, std::span<const Layer> readers, const Factors& factors,
                    const ir::MayJoin& may_change) {
  const Divisor divisor = find_divisor(readers, may_change);
  Value& tensor = readers[0].input();
  for (const Use use : divisor.constants) divide_vector(model, use, factors);
  if (divisor.producer) divide_filters(model, *divisor.producer, factors);
  if (divisor.producer && divisor.clamp && std::isfinite(divisor.clamp->max)) {
    // In the new units, each channel has an upper bound of its own.
    model.set_input(*divisor.clamp->nodes[0], 2, nullptr);
    Value& unbounded = model.detach(tensor, tensor.name + "_unbounded");
    add_by_channel(model, "Min", unbounded, over(divisor.clamp->max, factors), tensor, *divisor.producer)
        .caps_channels = true;
  }
  for (const Layer& reader : readers) {
    change(model, reader.weight.use, [factors, layout = reader.weight.layout](Factors& values) {
      layout.for_all(std::span(values),
                     [&](float& value, std::int64_t, std::int64_t input) { value *= factors[input]; });
    });
  }
  if (divisor.is_free()) return tensor;

  Value& scaled = model.add_value(nullptr, model.unique_name(tensor.name + "_rescaled"), tensor.type);
  add_by_channel(model, "Mul", tensor, over(1, factors), scaled, readers[0]);
  for (const Layer& reader : readers) model.set_input(*reader.node, 0, &scaled);
  return scaled;
}

Value& divide_output(ir::Model& model, const Layer& layer, const Factors& factors,
                     const ir::MayJoin& may_change) {
  const std::optional<ir::Clamp> clamp = clamp_after(layer.output(), may_change);
  Value& tensor = clamp && clamp->nodes.back()->is("Relu") ? *clamp->nodes.back()->output() : layer.output();
  divide_filters(model, layer, factors);
  Value& scaled = model.detach(tensor, tensor.name + "_rescaled");
  add_by_channel(model, "Mul", scaled, factors, tensor, layer);
  return scaled;
}

}  // namespace bitgauge::passes
