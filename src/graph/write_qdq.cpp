#include "graph/write_qdq.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/names.h"
#include "graph/rules.h"
#include "graph/write_layers.h"

namespace bitgauge::graph {
namespace {

constexpr const char* target_key = "bitgauge.target";

class Writer {
 public:
  Writer(Document& document, const Plan& plan) : editor_(document), plan_(plan) {}

  Written run(const Calibration& calibration) && {
    Written written = LayerWriter(editor_, plan_, calibration).run();
    shield_float_layers();
    keep_double_roundings();
    std::map<std::string, std::string> rounded;
    for (const auto& [name, tensor] : plan_.tensors) rounded[name] = write_tensor(name, tensor);
    for (const Step& step : plan_.steps) {
      onnx::NodeProto& node = editor_.node(step.node);
      for (const int position : step.inputs) node.set_input(position, rounded.at(node.input(position)));
      write_clamp(step);
      // It is all ones here, and ONNX Runtime refuses to load a fused AveragePool that has it.
      if (is(node, "AveragePool")) remove_attribute(node, "dilations");
    }
    warn_of_zero_points(written.warnings);
    return written;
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

  /// Whether a DQ node gives `tensor`, or could once ONNX Runtime has moved it past nodes that keep values.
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

  // Likewise it merges two Q/DQ pairs in a row into one with a new scale, unless something stands between.
  void keep_double_roundings() {
    for (const Step& step : plan_.steps) {
      onnx::NodeProto& node = editor_.node(step.node);
      if (is(node, "Identity") &&
          plan_.tensors.at(node.input(0)).parameters != plan_.tensors.at(node.output(0)).parameters) {
        node.set_op_type("Sum");
      }
    }
  }

  void warn_of_zero_points(std::vector<std::string>& result) const {
    const auto lopsided = [](const auto& entry) { return entry.second.parameters.zero_point != 128; };
    if (const auto found = std::ranges::find_if(plan_.tensors, lopsided);
        is_signed() && found != plan_.tensors.end()) {
      result.push_back(
          fmt::format("tensor {} was trained with a zero point, which TensorRT does not take; train with "
                      "symmetric activations",
                      quote(found->first)));
    }
  }

  Editor editor_;
  const Plan& plan_;
};

}  // namespace

Written write_qdq(Model& model, const Plan& plan, const Calibration& calibration) {
  Written written = Writer(model.document(), plan).run(calibration);
  tidy(model.document());
  model.set_metadata(target_key, word_for(plan.target));
  return written;
}

std::optional<Target> target_of(const Model& model) {
  return from_word<Target>(model.metadata(target_key).value_or(""));
}

}  // namespace bitgauge::graph
