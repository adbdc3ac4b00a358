// What ONNX Runtime's CPU provider has integer kernels for.
#include "targets/cpu/cpu.h"

#include <algorithm>

#include "ir/operators.h"
#include "targets/activations.h"
#include "targets/cpu/blocks.h"
#include "targets/cpu/factors.h"
#include "targets/cpu/fences.h"
#include "targets/cpu/gates.h"
#include "targets/cpu/layers.h"
#include "targets/cpu/padding.h"
#include "targets/offers.h"

namespace bitgauge::targets::cpu {
namespace {

using ir::Node;
using Kind = Step::Kind;
using Integers = std::vector<std::int64_t>;

/// Both are for ONNX Runtime 1.32, whose float kernels are the faster, on two cores of an AMD EPYC. The first
/// had AVX2, and the second AVX-512 with VNNI.
constexpr Costs portable_costs{
    .in_float = {.product = 0.0126, .depthwise_product = 0.019, .result = 0.09, .patch = 0.001},
    .in_integers = {.product = 0.0063, .depthwise_product = 0.027, .result = 0.17, .patch = 0.007},
    .conversion = 0.27,
    .float_pass = 0.25,
    .integer_pass = 0.4};
constexpr Costs vnni_costs{
    .in_float = {.product = 0.005, .depthwise_product = 0.0063, .result = 0.053, .patch = 0.0033},
    .in_integers = {.product = 0.0013, .depthwise_product = 0.0098, .result = 0.057, .patch = 0.013},
    .conversion = 0.18,
    .float_pass = 0.046,
    .integer_pass = 0.24};

Offer average_pool(Node& node) {
  const auto* dilations = node.find<Integers>("dilations");
  if (dilations != nullptr && std::ranges::any_of(*dilations, [](auto step) { return step != 1; }))
    return "the integer kernel takes no dilation";
  if (node.integer("ceil_mode", 0) != 0 && node.integer("count_include_pad", 0) != 0)
    return "the integer kernel divides windows that overhang by the wrong count";
  return offer_on_activations(node, Kind::combination);
}

Offer with_static_ranges(Node& node, const ir::MayJoin& may_join) {
  if (has(node, ir::Trait::moves_values)) return Step(Kind::movement, node, {0});
  if (node.is_any({"LeakyRelu", "Mul", "Sigmoid"})) return offer_on_activations(node, Kind::mapping);
  if (node.is_any({"HardSigmoid", "HardSwish", "ReduceMean"})) return offer_gate(node);
  Offer offer = no_kernel;
  if (node.is_any({"Conv", "Gemm", "MatMul"})) offer = offer_static_layer(node, true, may_join);
  if (node.is_any({"Add", "Concat", "GlobalAveragePool"}))
    offer = offer_on_activations(node, Kind::combination);
  if (node.is("AveragePool")) offer = average_pool(node);
  if (Step* const step = std::get_if<Step>(&offer)) {
    step->clamp = clamp_after(step->result(), may_join);
    if (step->clamp) step->results = {step->clamp->nodes.back()->output()};
  }
  return offer;
}

Offer attention(Node& node, const ir::MayJoin& may_join) {
  const auto* sizes = node.find<Integers>("qkv_hidden_sizes");
  if (sizes != nullptr && std::ranges::adjacent_find(*sizes, std::not_equal_to()) != sizes->end())
    return "the integer kernel needs queries, keys and values of one size";
  if (node.input(5) != nullptr || node.input(6) != nullptr || node.integer("do_rotary", 0) != 0)
    return "the integer kernel takes no attention bias, shared cache or rotary embedding";
  return offer_layer(node, Kind::dynamic, true, may_join);
}

/// For the kernels whose weights are no `ir::Layer`.
Offer other_dynamic(Node& node, std::size_t weights) {
  Offer offer = offer_weights(node, Kind::dynamic);
  const Step* step = std::get_if<Step>(&offer);
  if (step == nullptr) return offer;
  if (step->weights.size() != weights)
    return weights == 1 ? "its input is a constant" : "its weight is not a constant";
  for (const ir::Weight& weight : step->weights) {
    if (weight.value().learned_weight)
      return "its weight was quantized in a way that the integer kernel does not take";
    if (node.is("LSTM") && weight.constant().shape.size() != 3) return "its weight has no channel axis";
  }
  return offer;
}

Offer with_dynamic_ranges(Node& node, const ir::MayJoin& may_join) {
  if (node.domain == ir::microsoft_domain && node.op_type == "Attention") return attention(node, may_join);
  if (node.is("LSTM") && node.integer("layout", 0) == 0) return other_dynamic(node, 2);
  if (node.is("MatMul") && !layer_of(node, may_join)) return other_dynamic(node, 1);
  if (node.is_any({"Gemm", "MatMul"}) && node.integer("transA", 0) == 0)
    return offer_layer(node, Kind::dynamic, true, may_join);
  return node.is_any({"Conv", "Gemm"}) ? "it has no integer kernel for dynamic ranges" : no_kernel;
}

}  // namespace

const Abilities& Cpu::abilities() const {
  // With int8 activations, a residual block stays float on x86.
  const auto with = [](const Costs& costs) {
    return Abilities{.runtime = "ONNX Runtime", .activations = formats::uint8_affine, .costs = costs};
  };
  static const Abilities portable = with(portable_costs);
  static const Abilities vnni = with(vnni_costs);
  return may_saturate_ ? portable : vnni;
}

bool Cpu::is_like_this_host() const {
#ifdef __x86_64__
  return may_saturate_ || __builtin_cpu_supports("avx512vnni") || __builtin_cpu_supports("avxvnni");
#else
  return true;
#endif
}

// Version 1.24 hands the buffer of a packed tensor on to a later one of 8 bits and the same shape.
std::string Cpu::objection_to_ranges(const ir::Model& model) const {
  const auto varies = [](const ir::Value* input) { return input != nullptr && !input->constant; };
  const auto is_packed_activation = [&](const ir::Value* value) {
    return ir::is_packed(value->type) && value->producer != nullptr &&
           std::ranges::any_of(value->producer->inputs, varies);
  };
  return std::ranges::any_of(model.values(), is_packed_activation)
             ? "ONNX Runtime 1.24 corrupts 8-bit activations in a model that has narrower ones"
             : "";
}

Offer Cpu::offer(Node& node, recipe::Rung rung, const ir::MayJoin& may_join) const {
  if (rung == recipe::Rung::blocks) return offer_blocks(node);
  if (rung == recipe::Rung::static_ranges) return with_static_ranges(node, may_join);
  if (rung == recipe::Rung::dynamic_ranges) return with_dynamic_ranges(node, may_join);
  return node.is("Gather") ? offer_lookup(node) : offer_weights_only(node, may_join);
}

formats::Format Cpu::format_of(const Step& step, const ir::Weight& weight) const {
  // Depthwise kernels widen before they add, and so do those for two unsigned operands.
  const formats::FilterLayout& layout = weight.layout;
  const bool depthwise =
      step.node->is("Conv") && layout.filters > 1 && layout.span == 1 && layout.groups == layout.filters;
  const bool adds_pairs = step.kind != Kind::weights && !depthwise && weight.use.input != 0;
  return may_saturate_ && adds_pairs ? formats::Format{.limit_override = unsaturated_limit}
                                     : formats::int8_by_channel;
}

std::vector<std::string> Cpu::write(ir::Model& model, const Layout& layout) const {
  std::vector<std::string> warnings = write_layers(model, layout);
  write_blocks(model, layout);
  move_factors_into_weights(model, layout);
  write_activations(model, layout);
  guide_optimiser(model, layout);
  write_gates(model, layout);
  return warnings;
}

void Cpu::tune(ir::Model& model) const {
  move_bounds_into_weights(model);
  pad_depthwise_channels(model);
}

}  // namespace bitgauge::targets::cpu
