#include "targets/tensorrt/rules.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"

namespace bitgauge::targets::tensorrt {
namespace {

using ir::Constant;
using ir::Node;
using ir::Value;

/// By how much the scale must grow for the levels from `low` to `high` about a zero point to fit int8.
float coarsening(float low, float high) { return std::max({1.0F, low / -128, high / 127}); }

std::string coarsened(std::string_view kind, const std::vector<std::string>& names) {
  return fmt::format(
      "{} {}(s) were trained with a zero point, which TensorRT does not take, and got coarser levels, first "
      "{}; train "
      "with symmetric ones",
      names.size(), kind, quote(names[0]));
}

/// An input's values, or none if it is no constant.
Floats constant_input(const Node& node, int index) {
  const Value* input = node.input(index);
  return input != nullptr && input->constant && input->constant->is_readable() ? input->constant->floats()
                                                                               : Floats();
}

bool has_zero_point(const Node& node) {
  return std::ranges::any_of(constant_input(node, 2).values, [](float zero) { return zero != 0; });
}

/// Whether it is a Q or DQ node of int8 as we write them.
bool is_plain(const Node* node, std::string_view op_type) {
  return node != nullptr && node->is(op_type) && node->float32(1) != nullptr && node->input(2) != nullptr &&
         node->input(2)->constant && node->input(2)->dtype() == DType::int8 &&
         node->integer("block_size", 0) == 0;
}

Value* add_number(ir::Model& model, const std::string& name, float number) {
  return &model.add_constant(name, Constant::of(Floats{{}, {number}}));
}

/// Whether it is a Clip of the integers of one Q node, as for a narrow range.
bool narrows_levels(const Node& node) {
  if (!node.is("Clip") || !is_plain(node.parent(0), "QuantizeLinear")) return false;
  const Node& quantize = *node.parent(0);
  const auto is_number = [](const Node& of, int index) {
    return constant_input(of, index).values.size() == 1;
  };
  return !has_zero_point(quantize) && is_number(quantize, 1) && is_number(node, 1) && is_number(node, 2) &&
         quantize.output()->sole_reader() == &node;
}

bool turns_matrix(const Node* node) {
  if (node == nullptr || !node->is("Transpose")) return false;
  const std::optional<Constant>& matrix = node->input(0)->constant;
  const auto* order = node->find<std::vector<std::int64_t>>("perm");
  return matrix && matrix->shape.size() == 2 && (order == nullptr || order->front() == 1);
}

void clip_floats_instead(ir::Model& model, Node& clip) {
  Node& quantize = *clip.parent(0);
  const float scale = quantize.input(1)->scalar().value_or(1);
  std::vector inputs{quantize.input(0)};
  for (const int bound : {1, 2})
    inputs.push_back(
        add_number(model, clip.input(bound)->name, clip.input(bound)->scalar().value_or(0) * scale));
  model.set_input(quantize, 0,
                  &model.add(*quantize.graph, "Clip", inputs, quantize.input(0)->name + "_clipped"));
  model.replace_uses(*clip.output(), *quantize.output());
}

/// For a matrix that is also a table.
void transpose_floats_instead(ir::Model& model, Node& dequantize) {
  model.set_input(dequantize, 0, dequantize.parent(0)->input(0));
  dequantize.set("axis", std::int64_t{dequantize.integer("axis", 1) % 2 == 0 ? 1 : 0});
  Value& turned = *dequantize.output();
  model.add_node(*dequantize.graph, "Transpose", {&model.detach(turned, turned.name + "_rows")}, turned)
      .set("perm", std::vector<std::int64_t>{1, 0});
}

/// Returns whether a scale had to grow.
bool centre_weight(ir::Model& model, Node& dequantize) {
  Floats levels = constant_input(dequantize, 0);
  Floats scales = dequantize.float32(1)->floats();
  const std::vector<float> zeros = constant_input(dequantize, 2).values;
  std::vector<float> factors(zeros.size(), 1);
  const auto each_level = [&](const auto& body) {
    const bool is_one = zeros.size() == 1;
    for_each_channel_run(is_one ? Dims{1, std::ssize(levels.values)} : levels.shape,
                         is_one ? 0 : dequantize.integer("axis", 1), [&](auto channel, auto begin, auto end) {
                           for (auto at = begin; at < end; ++at)
                             body(channel, at, levels.values[at] - zeros[channel]);
                         });
  };
  each_level([&](auto channel, auto, float level) {
    factors[channel] = std::max(factors[channel], coarsening(level, level));
  });
  Array<std::int8_t> centred{levels.shape, std::vector<std::int8_t>(levels.values.size())};
  each_level([&](auto channel, auto at, float level) {
    centred.values[at] = static_cast<std::int8_t>(std::lrint(level / factors[channel]));
  });
  std::ranges::transform(scales.values, factors, scales.values.begin(), std::multiplies());

  const std::array constants{
      Constant::of(centred), Constant::of(scales),
      Constant::of(Array<std::int8_t>{scales.shape, std::vector<std::int8_t>(zeros.size())})};
  for (int index = 0; index < 3; ++index)
    model.set_input(dequantize, index,
                    &model.add_constant(dequantize.input(index)->name, constants.at(index)));
  return std::ranges::max(factors) > 1;
}

/// The Conv or Gemm whose result is rounded for this use alone, or null.
Node* layer_behind(const Node& sum, int index) {
  const Node* dequantize = sum.parent(index);
  if (!is_plain(dequantize, "DequantizeLinear") || sum.input(index)->sole_reader() != &sum) return nullptr;
  const Node* quantize = dequantize->parent(0);
  if (!is_plain(quantize, "QuantizeLinear") || quantize->output()->sole_reader() != dequantize)
    return nullptr;
  Node* layer = quantize->parent(0);
  const Node* reader = quantize;
  // That of a narrow range.
  if (layer != nullptr && layer->is("Clip") && layer->output()->name.ends_with("_clipped"))
    reader = layer, layer = layer->parent(0);
  return layer != nullptr && layer->is_any({"Conv", "Gemm"}) && layer->graph == sum.graph &&
                 layer->output()->sole_reader() == reader
             ? layer
             : nullptr;
}

int layers_before(const Node* node, int most = 16) {
  if (node == nullptr || most == 0) return 0;
  const bool forks = node->output()->uses.size() > 1;
  return forks ? 0
               : static_cast<int>(node->is_any({"Conv", "Gemm"})) + layers_before(node->parent(0), most - 1);
}

/// Only the skip input stays rounded. Where both come from layers, that is the shorter branch.
void open_residual(ir::Model& model, Node& sum) {
  Node* const first = layer_behind(sum, 0);
  Node* const second = layer_behind(sum, 1);
  const int fused = layers_before(second) > layers_before(first) ? 1 : 0;
  if (Node* const layer = fused == 0 ? first : second) model.set_input(sum, fused, layer->output());
}

std::string_view rule_broken_by(const Node& node) {
  const Value& integers = node.is("QuantizeLinear") ? *node.output() : *node.input(0);
  const Value& typed = node.input(2) != nullptr ? *node.input(2) : integers;
  if (typed.dtype() == DType::uint8 || typed.dtype() == DType::int16 || typed.dtype() == DType::uint16)
    return "its integers are unsigned or have 16 bits";
  if (has_zero_point(node)) return "its zero point is not 0";
  const auto dequantizes = [](const ir::Use& use) { return use.node->is("DequantizeLinear"); };
  if (!std::ranges::all_of(integers.uses, dequantizes)) return "another node than a DQ reads its integers";
  if (integers.producer != nullptr && !integers.producer->is("QuantizeLinear"))
    return "its integers come from another node than a Q";
  return "";
}

}  // namespace

void centre_activations(Layout& layout, std::vector<std::string>& warnings) {
  std::vector<std::string> names;
  for (auto& [name, tensor] : layout.tensors) {
    const auto [scale, zero, lowest, highest] = tensor.parameters;
    if (zero == 128) continue;
    const float factor = coarsening(static_cast<float>(lowest - zero), static_cast<float>(highest - zero));
    const auto moved = [&](int level) {
      return 128 + static_cast<int>(std::lrint(static_cast<float>(level - zero) / factor));
    };
    tensor.parameters = {scale * factor, 128, moved(lowest), moved(highest)};
    if (factor > 1) names.push_back(name);
  }
  if (!names.empty()) warnings.push_back(coarsened("activation", names));
}

void follow_rules(ir::Model& model, std::vector<std::string>& warnings) {
  std::vector<std::string> names;
  for (Node* node : model.nodes()) {
    if (narrows_levels(*node)) clip_floats_instead(model, *node);
    if (!is_plain(node, "DequantizeLinear")) continue;
    if (turns_matrix(node->parent(0))) transpose_floats_instead(model, *node);
    const std::string name = node->input(0)->name;
    if (node->input(0)->constant && has_zero_point(*node) && centre_weight(model, *node))
      names.push_back(name);
  }
  model.tidy();
  for (Node* node : model.nodes()) {
    if (node->is("Add")) open_residual(model, *node);
  }
  model.tidy();
  if (!names.empty()) warnings.push_back(coarsened("weight", names));
}

std::vector<std::string> broken_rules(const ir::Model& model) {
  std::vector<std::string> faults;
  for (const Node* node : model.nodes()) {
    if (!node->is_any({"QuantizeLinear", "DequantizeLinear"})) continue;
    if (const std::string_view rule = rule_broken_by(*node); !rule.empty())
      faults.push_back(fmt::format("{}: {}", quote(node->name), rule));
  }
  return faults;
}

}  // namespace bitgauge::targets::tensorrt
