#include "graph/write_layers.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "graph/layer.h"

namespace bitgauge::graph {
namespace {

using Kind = Step::Kind;

Array<std::int8_t> transpose(const Array<std::int8_t>& matrix) {
  const std::int64_t rows = matrix.shape[0];
  const std::int64_t columns = matrix.shape[1];
  Array<std::int8_t> result{{columns, rows}, std::vector<std::int8_t>(matrix.values.size())};
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column)
      result.values[column * rows + row] = matrix.values[row * columns + column];
  }
  return result;
}

TensorView view_of(const Array<std::int8_t>& array) {
  return {array.values.data(), DType::int8, array.shape};
}

/// A scalar for one entry.
Dims shape_for(std::size_t entries) {
  return entries == 1 ? Dims{} : Dims{static_cast<std::int64_t>(entries)};
}

/// Makes `node` another operator with the same output, so that the tensor keeps its producer.
void become(onnx::NodeProto& node, const std::string& op_type, const std::vector<std::string>& inputs) {
  node.set_op_type(op_type);
  node.clear_attribute();
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
}

}  // namespace

struct LayerWriter::Layer {
  std::string weight_name;
  QuantizedWeight weight;
  /// Where the bias goes, if there is one or correction made one.
  std::optional<Step::Slot> slot;
  std::string bias_name;
  Constant bias;
};

Written LayerWriter::run() && {
  for (const Step& step : plan_.steps) {
    if (step.kind == Kind::dynamic) {
      write_dynamic(step);
    } else if (step.weight_axis) {
      write_static(step);
    }
  }
  // Last, so that a table can be the integers of the layer that it is tied to.
  for (const Step& step : plan_.steps) {
    if (step.kind == Kind::lookup) write_lookup(step);
  }
  if (!saturating_.empty()) {
    written_.warnings.push_back(fmt::format(
        "{} layer(s), first {}, were trained with weights beyond ±{}, and their sums can saturate on "
        "x86 without VNNI; train with weights within that, or choose the vnni target",
        saturating_.size(), quote(saturating_[0]), unsaturated_limit));
  }
  return std::move(written_);
}

LayerWriter::Layer LayerWriter::quantize(const Step& step) {
  const onnx::NodeProto& node = editor_.node(step.node);
  const FilterLayout layout = filter_layout(editor_, step);
  Layer layer{.weight_name = node.input(1), .slot = step.bias};
  layer.bias_name = step.bias ? editor_.node(step.bias->node).input(step.bias->input) : node.name() + "_bias";
  layer.bias = step.bias ? editor_.constant(layer.bias_name)
                         : Constant{{layout.filters}, std::vector<float>(layout.filters)};

  // A dynamic layer adds its bias in float, where any size fits.
  const bool dynamic = step.kind == Kind::dynamic;
  const ActivationParameters input =
      dynamic ? ActivationParameters{} : plan_.tensors.at(node.input(0)).parameters;
  const std::vector<float> smallest =
      smallest_scales(dynamic ? std::vector<float>(layout.filters) : layer.bias.values, input.scale);
  const int limit = weight_limit(node, layout, plan_.target);
  const Constant weight = editor_.constant(layer.weight_name);

  const auto& learned = editor_.document().learned_weights;
  if (const auto found = learned.find(layer.weight_name); found != learned.end()) {
    layer.weight = requantize_weight(weight, layout.axis, found->second, smallest);
    const auto saturates = [&](int value) { return std::abs(value) * input.highest > limit * 255; };
    if (limit < 127 && std::ranges::any_of(layer.weight.integers.values, saturates))
      saturating_.push_back(node.name());
    return layer;
  }

  const bool centred = can_correct_bias(editor_, step, plan_.target);
  // Ranges that suit one layer's input would part the integers of a weight that others read too.
  const bool narrow = step.table.empty() && editor_.consumers(layer.weight_name).size() <= 1;
  layer.weight = quantize_weight(
      weight, layout, {limit, smallest, input_channels(editor_, step, calibration_), centred, narrow});
  written_.narrowed_weights += layer.weight.narrowed;
  if (!layer.weight.mean_errors.empty()) {
    for (std::int64_t c = 0; c < layout.filters; ++c) layer.bias.values[c] -= layer.weight.mean_errors[c];
    layer.slot = step.bias.value_or(Step::Slot{step.node, 2});
    ++written_.corrected_biases;
  }
  return layer;
}

std::string LayerWriter::add(const std::string& op_type, const std::vector<std::string>& inputs,
                             const std::string& name) {
  return editor_.add_node(op_type, inputs, editor_.unique_name(name)).output(0);
}

std::string LayerWriter::store(const Step& step, const Layer& layer, bool transposed) {
  const auto& [scales, zero_points, axis] = layer.weight.parameters;
  const Array<std::int8_t>& integers = layer.weight.integers;
  const auto [entry, is_new] = weights_.try_emplace({layer.weight_name, axis, transposed, scales});
  if (!is_new) return entry->second;
  const std::string name = layer.weight_name + "_quantized";
  if (step.table.empty())
    return entry->second = editor_.add_constant(name, view_of(transposed ? transpose(integers) : integers));

  // A tied matrix is stored once, by rows, and the runtime turns it for the layer when it loads.
  const std::string rows = editor_.add_constant(name, view_of(axis == 0 ? integers : transpose(integers)));
  tables_[step.table] = {rows, scales};
  return entry->second = (axis == 0) == transposed ? add("Transpose", {rows}, name + "_transposed") : rows;
}

std::string LayerWriter::add_dequantize(const std::string& name, const std::string& integers,
                                        const std::vector<float>& scales, const TensorView& zero_points,
                                        int axis) {
  const std::vector inputs{integers,
                           editor_.add_constant(name + "_scale", Constant{zero_points.shape, scales}),
                           editor_.add_constant(name + "_zero_point", zero_points)};
  onnx::NodeProto& node =
      editor_.add_node("DequantizeLinear", inputs, editor_.unique_name(name + "_dequantized"));
  set_attribute(node, "axis", axis);
  return node.output(0);
}

void LayerWriter::write_static(const Step& step) {
  const Layer layer = quantize(step);
  const auto& [scales, zero_points, axis] = layer.weight.parameters;
  const Dims shape = shape_for(scales.size());
  onnx::NodeProto& node = editor_.node(step.node);
  node.set_input(1, add_dequantize(layer.weight_name, store(step, layer, false), scales,
                                   {zero_points.data(), DType::int8, shape}, axis));
  if (!layer.slot) return;

  const QuantizedBias bias =
      quantize_bias(layer.bias.values, plan_.tensors.at(node.input(0)).parameters.scale, scales);
  const std::string integers = editor_.add_constant(layer.bias_name + "_quantized",
                                                    {bias.values.data(), DType::int32, layer.bias.shape});
  const std::vector<std::int32_t> zeros(scales.size());
  set_input(editor_.node(layer.slot->node), layer.slot->input,
            add_dequantize(layer.bias_name, integers, bias.scales, {zeros.data(), DType::int32, shape},
                           layer.bias.shape.size() - 1));
}

// Standard operators, in the pattern that ONNX Runtime fuses into one kernel.
void LayerWriter::write_dynamic(const Step& step) {
  const Layer layer = quantize(step);
  const auto& [scales, zero_points, axis] = layer.weight.parameters;
  const Dims shape = shape_for(scales.size());
  onnx::NodeProto& node = editor_.node(step.node);
  const std::string input = node.input(0);
  const std::string output = node.output(0);
  if (!measured_.contains(input)) {
    onnx::NodeProto& added =
        editor_.add_node("DynamicQuantizeLinear", {input}, editor_.unique_name(input + "_quantized"));
    for (const char* suffix : {"_scale", "_zero_point"})
      added.add_output(editor_.unique_name(input + suffix));
    measured_[input] = &added;
  }
  const onnx::NodeProto& measured = *measured_.at(input);

  const std::vector operands{
      measured.output(0), store(step, layer, axis == 0), measured.output(2),
      editor_.add_constant(layer.weight_name + "_zero_point", {zero_points.data(), DType::int8, shape})};
  onnx::NodeProto& product =
      editor_.add_node("MatMulInteger", operands, editor_.unique_name(output + "_sums"));
  product.mutable_name()->swap(*node.mutable_name());
  onnx::NodeProto& cast =
      editor_.add_node("Cast", {product.output(0)}, editor_.unique_name(output + "_unscaled"));
  set_attribute(cast, "to", onnx::TensorProto::FLOAT);
  const std::string weight_scale =
      editor_.add_constant(layer.weight_name + "_scale", Constant{shape, scales});
  const std::vector factors{cast.output(0),
                            add("Mul", {measured.output(1), weight_scale}, output + "_scale")};

  const std::string bias = layer.slot ? editor_.add_constant(layer.bias_name, layer.bias) : "";
  if (layer.slot && layer.slot->node == step.node)
    return become(node, "Add", {add("Mul", factors, output + "_unbiased"), bias});
  become(node, "Mul", factors);
  if (layer.slot) editor_.node(layer.slot->node).set_input(layer.slot->input, bias);
}

// Only the rows that are looked up become floats.
void LayerWriter::write_lookup(const Step& step) {
  onnx::NodeProto& node = editor_.node(step.node);
  if (!tables_.contains(step.table)) {
    const Constant table = editor_.constant(step.table);
    const QuantizedWeight rows = quantize_weight(
        table, {table.shape, 0, 1}, {127, smallest_scales(std::vector<float>(table.shape[0]), 1)});
    tables_[step.table] = {editor_.add_constant(step.table + "_quantized", view_of(rows.integers)),
                           rows.parameters.scales};
  }
  const auto& [integers, scales] = tables_.at(step.table);
  const std::int64_t rows = std::ssize(scales);
  if (plan_.target == Target::tensorrt) {
    const std::vector<std::int8_t> zeros(rows);
    return node.set_input(
        0, add_dequantize(step.table, integers, scales, {zeros.data(), DType::int8, {rows}}, 0));
  }
  const std::string output = node.output(0);
  onnx::NodeProto& gather =
      editor_.add_node("Gather", {integers, node.input(1)}, editor_.unique_name(output + "_rows"));
  gather.mutable_name()->swap(*node.mutable_name());
  onnx::NodeProto& cast =
      editor_.add_node("Cast", {gather.output(0)}, editor_.unique_name(output + "_unscaled"));
  set_attribute(cast, "to", onnx::TensorProto::FLOAT);
  const std::string column = editor_.add_constant(step.table + "_scale", Constant{{rows, 1}, scales});
  become(node, "Mul", {cast.output(0), add("Gather", {column, node.input(1)}, output + "_scale")});
}

}  // namespace bitgauge::graph
