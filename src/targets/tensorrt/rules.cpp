#include "targets/tensorrt/rules.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/files.h"
#include "ir/operators.h"

namespace bitgauge::targets::tensorrt {
namespace {

using ir::Node;
using ir::Value;

constexpr int float4_type = 23;

const Value& quantized_side(const Node& node) {
  return node.is("QuantizeLinear") ? *node.output() : *node.input(0);
}

int quantized_type(const Node& node) {
  if (node.input(2) != nullptr) return node.input(2)->type;
  if (node.is("QuantizeLinear"))
    return static_cast<int>(node.integer("output_dtype", ir::onnx_type_of(DType::uint8)));
  const Node* const quantize = node.parent(0);
  return quantize != nullptr && quantize->is("QuantizeLinear") ? quantized_type(*quantize)
                                                               : node.input(0)->type;
}

const ir::Constant* constant_of(const Value* value) {
  return value != nullptr && value->constant && value->constant->blob != nullptr ? &*value->constant
                                                                                 : nullptr;
}

std::string_view rule_of_numbers(const Node& node) {
  const std::array types{ir::onnx_type_of(DType::int8), ir::float8_type, ir::int4_type, float4_type,
                         ir::unknown_type};
  if (std::ranges::count(types, quantized_type(node)) == 0)
    return "its type is not INT8, INT4, FP8 E4M3 or FP4";
  const auto is_zero = [](std::string_view bytes) {
    return bytes.find_first_not_of('\0') == std::string_view::npos;
  };
  if (const ir::Constant* zero = constant_of(node.input(2)); zero != nullptr && !zero->blob->read(is_zero))
    return "its zero point is not 0";
  const ir::Constant* const scales = constant_of(node.input(1));
  const auto is_positive = [](float scale) { return scale > 0; };
  if (scales != nullptr && scales->is_readable() &&
      !std::ranges::all_of(scales->floats().values, is_positive))
    return "a scale is not positive";
  return "";
}

std::string_view rule_of_place(const Node& node) {
  const Value& quantized = quantized_side(node);
  const auto dequantizes = [](const ir::Use& use) { return use.node->is("DequantizeLinear"); };
  if (!std::ranges::all_of(quantized.uses, dequantizes))
    return "another node than a DQ reads its quantized values";
  if (quantized.producer != nullptr && !quantized.producer->is("QuantizeLinear"))
    return "its quantized values come from another node than a Q";
  return "";
}

std::string_view rule_of_scales(const Node& node) {
  const Node* const quantize = node.is("QuantizeLinear") ? &node : node.parent(0);
  const std::optional<ir::Constant>& weight = (quantize != nullptr ? *quantize : node).input(0)->constant;
  const std::int64_t block = node.integer("block_size", 0);
  if (quantized_type(node) == ir::int4_type) {
    if (!weight) return "INT4 serves only weights";
    if (std::ranges::count(block_lengths, block) == 0) return "INT4 needs blocks of 64 or 128";
    const std::int64_t rank = weight->shape.size();
    const std::int64_t axis = node.integer("axis", 1) + (node.integer("axis", 1) < 0 ? rank : 0);
    if (axis < std::max<std::int64_t>(rank - 2, 0) || axis >= rank || weight->shape[axis] % block != 0)
      return "its blocks do not divide one of the last two axes";
  } else if (ir::dtype_of(quantized_type(node)) == DType::int8 && block != 0) {
    return "INT8 has no blocks";
  }
  const ir::Constant* const scales = constant_of(node.input(1));
  if (!weight && block == 0 && scales != nullptr && element_count(scales->shape) != 1)
    return "an activation can have only one scale";
  return "";
}

std::string_view rule_broken_by(const Node& node) {
  if (node.is_any({"ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"}))
    return "it has no such operator";
  if (!is_q_or_dq(node)) return "";
  for (const auto check : {rule_of_numbers, rule_of_place, rule_of_scales}) {
    if (const std::string_view rule = check(node); !rule.empty()) return rule;
  }
  return "";
}

/// Before Blackwell, it takes only one of them in a network.
const Node* find_int8_beside_float8(const std::vector<Node*>& nodes) {
  const auto first_of = [&](int type) {
    const auto found = std::ranges::find_if(
        nodes, [&](const Node* node) { return is_q_or_dq(*node) && quantized_type(*node) == type; });
    return found != nodes.end() ? *found : nullptr;
  };
  return first_of(ir::float8_type) != nullptr ? first_of(ir::onnx_type_of(DType::int8)) : nullptr;
}

}  // namespace

void check_rules(const ir::Model& model) {
  const auto refuse = [&](const Node& node, std::string_view rule) {
    fail(
        "TensorRT would refuse {} {} of {}: {}; start from a model without quantized nodes, or choose "
        "another target",
        printable(node.op_type), quote(node.name), name_of(model), rule);
  };
  const std::vector<Node*> nodes = model.nodes();
  for (const Node* node : nodes) {
    if (const std::string_view rule = rule_broken_by(*node); !rule.empty()) refuse(*node, rule);
  }
  if (const Node* node = find_int8_beside_float8(nodes)) refuse(*node, "it is INT8, and others are FP8");
}

void refuse_trained_integers(const ir::Model& model) {
  for (const ir::Value* value : model.values()) {
    if (value->learned_activation || value->learned_weight)
      fail("{} already rounds {} to INT8, which TensorRT does not mix with FP8; start from the float model",
           name_of(model), quote(value->name));
  }
}

void note_plugins(const ir::Model& model, std::vector<std::string>& warnings) {
  std::vector<Node*> foreign = model.nodes();
  std::erase_if(foreign, [](const Node* node) { return node->domain.empty(); });
  if (foreign.empty()) return;
  warnings.push_back(fmt::format(
      "TensorRT needs a plugin for {} node(s) that are not standard ONNX, first {}.{} {}", foreign.size(),
      printable(foreign[0]->domain), printable(foreign[0]->op_type), quote(foreign[0]->name)));
}

}  // namespace bitgauge::targets::tensorrt
