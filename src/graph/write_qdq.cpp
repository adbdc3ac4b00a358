#include "graph/write_qdq.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/names.h"
#include "graph/rules.h"
#include "graph/weights.h"

namespace bitgauge::graph {
namespace {

constexpr const char* target_key = "bitgauge.target";

/// Without VNNI, x86 adds pairs of products in 16 bits, and 2 * 255 * 64 is the most that fits.
constexpr int unsaturated_limit = 64;

class Writer {
 public:
  Writer(Document& document, const Plan& plan) : editor_(document), plan_(plan) {}

  std::vector<std::string> run() && {
    shield_float_layers();
    keep_double_roundings();
    for (const Step& step : plan_.steps) write_layer(step);
    std::map<std::string, std::string> rounded;
    for (const auto& [name, tensor] : plan_.tensors) rounded[name] = write_tensor(name, tensor);
    for (const Step& step : plan_.steps) {
      onnx::NodeProto& node = editor_.node(step.node);
      for (const int position : step.inputs) node.set_input(position, rounded.at(node.input(position)));
      write_clamp(step);
      // It is all ones here, and ONNX Runtime refuses to load a fused AveragePool that has it.
      if (is(node, "AveragePool")) remove_attribute(node, "dilations");
    }
    return warnings();
  }

 private:
  bool is_signed() const { return plan_.target == Target::tensorrt; }

  std::string add_integer(const std::string& name, int as_uint8) {
    const auto byte = static_cast<std::uint8_t>(is_signed() ? as_uint8 - 128 : as_uint8);
    return editor_.add_constant(name, TensorView(&byte, is_signed() ? DType::int8 : DType::uint8, {}));
  }

  void add_pair(const std::string& name, const std::string& from, const std::string& to,
                const ActivationParameters& parameters) {
    const std::string scale = editor_.add_constant(name + "_scale", Constant{{}, {parameters.scale}});
    const std::string zero = add_integer(name + "_zero_point", parameters.zero_point);
    std::string integers = editor_.unique_name(name + "_quantized");
    editor_.add_node("QuantizeLinear", {from, scale, zero}, integers);
    if (parameters.lowest > 0 || parameters.highest < 255) {
      const std::vector inputs{integers, add_integer(name + "_lowest", parameters.lowest),
                               add_integer(name + "_highest", parameters.highest)};
      integers = editor_.add_node("Clip", inputs, editor_.unique_name(name + "_clipped")).output(0);
    }
    editor_.add_node("DequantizeLinear", {integers, scale, zero}, to);
  }

  /// Returns the name of the rounded tensor. One that replaces the float takes over its name, so outputs and
  /// nested graphs need no change.
  std::string write_tensor(const std::string& name, const QuantizedTensor& tensor) {
    if (!tensor.replaces_float) {
      std::string rounded = editor_.unique_name(name + "_dequantized");
      add_pair(name, name, rounded, tensor.parameters);
      return rounded;
    }
    const std::string exact = editor_.unique_name(name + "_float");
    std::ranges::replace(*editor_.node(editor_.producer(name)).mutable_output(), name, exact);
    add_pair(name, exact, name, tensor.parameters);
    return name;
  }

  // Where the integers end at the clamp's bounds, quantizing is the clamp. Elsewhere it stays, with the same
  // rounding before it as after, which changes no value and gives the kernel its quantized output.
  void write_clamp(const Step& step) {
    if (!step.clamp) return;
    const Step::Clamp& clamp = *step.clamp;
    const ActivationParameters& parameters = plan_.tensors.at(step.results[0]).parameters;
    onnx::NodeProto& node = editor_.node(clamp.node);
    const std::string input = node.input(0);
    if (parameters.quantize(clamp.min) == parameters.lowest &&
        parameters.quantize(clamp.max) == parameters.highest) {
      editor_.absorb(input, clamp.node);
    } else {
      node.set_input(0, editor_.unique_name(input + "_dequantized"));
      add_pair(input, input, node.input(0), parameters);
    }
  }

  std::string add_dequantized(const std::string& name, const TensorView& integers,
                              const std::vector<float>& scales, const void* zero_points, int axis) {
    const Dims shape = scales.size() == 1 ? Dims{} : Dims{std::ssize(scales)};
    const std::vector inputs{
        editor_.add_constant(name + "_quantized", integers),
        editor_.add_constant(name + "_scale", Constant{shape, scales}),
        editor_.add_constant(name + "_zero_point", TensorView(zero_points, integers.dtype, shape))};
    onnx::NodeProto& node =
        editor_.add_node("DequantizeLinear", inputs, editor_.unique_name(name + "_dequantized"));
    set_attribute(node, "axis", axis);
    return node.output(0);
  }

  /// Depthwise kernels widen before they add.
  int weight_limit(const onnx::NodeProto& node, const Dims& shape) const {
    const bool depthwise =
        is(node, "Conv") && shape[0] > 1 && shape[1] == 1 && int_attribute(node, "group", 1) == shape[0];
    return plan_.target == Target::portable && !depthwise ? unsaturated_limit : 127;
  }

  void write_layer(const Step& step) {
    if (!step.weight_axis) return;
    const int axis = *step.weight_axis;
    onnx::NodeProto& node = editor_.node(step.node);
    const std::string name = node.input(1);
    const Constant weight = editor_.constant(name);
    const ActivationParameters& input = plan_.tensors.at(node.input(0)).parameters;
    const std::string bias_name = step.bias ? editor_.node(step.bias->node).input(step.bias->input) : "";
    const Constant bias =
        step.bias ? editor_.constant(bias_name) : Constant{{}, std::vector<float>(weight.shape[axis])};
    const std::vector<float> smallest = smallest_scales(bias.values, input.scale);

    const int limit = weight_limit(node, weight.shape);
    const auto& learned = editor_.document().learned_weights;
    const QuantizedWeight quantized = learned.contains(name)
                                          ? requantize_weight(weight, axis, learned.at(name), smallest)
                                          : quantize_weight(weight, axis, limit, smallest);
    const auto& [scales, zero_points, unused] = quantized.parameters;
    const auto saturates = [&](int value) { return std::abs(value) * input.highest > limit * 255; };
    if (limit < 127 && std::ranges::any_of(quantized.values, saturates)) {
      saturating_.push_back(node.name());
    }

    // Layers that share a weight share its integers too, unless a bias made one of them widen a scale.
    auto [written, is_new] = written_.try_emplace({name, axis, limit, scales});
    if (is_new) {
      written->second = add_dequantized(name, {quantized.values.data(), DType::int8, weight.shape}, scales,
                                        zero_points.data(), axis);
    }
    node.set_input(1, written->second);

    if (!step.bias) return;
    const QuantizedBias integers = quantize_bias(bias.values, input.scale, scales);
    const std::vector<std::int32_t> zeros(scales.size());
    editor_.node(step.bias->node)
        .set_input(step.bias->input,
                   add_dequantized(bias_name, {integers.values.data(), DType::int32, bias.shape},
                                   integers.scales, zeros.data(), bias.shape.size() - 1));
  }

  /// Whether a DQ node gives `tensor`, or could once ONNX Runtime has moved it past the nodes that keep
  /// values.
  bool is_dequantized(std::string tensor) const {
    while (!plan_.tensors.contains(tensor) || !plan_.tensors.at(tensor).replaces_float) {
      const int parent = editor_.producer(tensor);
      if (parent < 0 || !moves_values(editor_.node(parent))) return false;
      tensor = editor_.node(parent).input(0);
    }
    return true;
  }

  // ONNX Runtime takes a float layer between a DQ and a Q node for one whose weights were forgotten, and
  // quantizes them itself, per tensor and with saturation. A Sum of one operand, which it does not see
  // through, prevents that.
  void shield_float_layers() {
    if (is_signed()) return;
    std::vector<bool> planned(editor_.node_count());
    for (const Step& step : plan_.steps) planned[step.node] = true;
    for (int index = 0; index < std::ssize(planned); ++index) {
      onnx::NodeProto& node = editor_.node(index);
      if (planned[index] ||
          !(is(node, "Conv") || is(node, "ConvTranspose") || is(node, "Gemm") || is(node, "MatMul")))
        continue;
      if (!is_dequantized(node.input(0))) continue;
      node.set_input(
          0, editor_.add_node("Sum", {node.input(0)}, editor_.unique_name(node.name() + "_float_input"))
                 .output(0));
    }
  }

  // Likewise it merges two Q/DQ pairs in a row into one with a scale of its own, unless something stands
  // between.
  void keep_double_roundings() {
    for (const Step& step : plan_.steps) {
      onnx::NodeProto& node = editor_.node(step.node);
      if (is(node, "Identity") &&
          plan_.tensors.at(node.input(0)).parameters != plan_.tensors.at(node.output(0)).parameters) {
        node.set_op_type("Sum");
      }
    }
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> result;
    if (!saturating_.empty()) {
      result.push_back(
          fmt::format("{} layer(s), first {}, were trained with weights beyond ±{}, and their sums can "
                      "saturate on x86 without VNNI; "
                      "train with weights within that, or choose the vnni target",
                      saturating_.size(), quote(saturating_[0]), unsaturated_limit));
    }
    const auto lopsided = [](const auto& entry) { return entry.second.parameters.zero_point != 128; };
    if (const auto found = std::ranges::find_if(plan_.tensors, lopsided);
        is_signed() && found != plan_.tensors.end()) {
      result.push_back(
          fmt::format("tensor {} was trained with a zero point, which TensorRT does not take; train with "
                      "symmetric activations",
                      quote(found->first)));
    }
    return result;
  }

  Editor editor_;
  const Plan& plan_;
  std::map<std::tuple<std::string, int, int, std::vector<float>>, std::string> written_;
  std::vector<std::string> saturating_;
};

}  // namespace

std::vector<std::string> write_qdq(Model& model, const Plan& plan) {
  std::vector<std::string> warnings = Writer(model.document(), plan).run();
  tidy(model.document());
  model.set_metadata(target_key, word_for(plan.target));
  return warnings;
}

Target target_of(const Model& model) {
  return from_word<Target>(model.metadata(target_key).value_or("")).value_or(Target::portable);
}

}  // namespace bitgauge::graph
