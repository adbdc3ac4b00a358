#include "targets/cpu/dynamic.h"

#include <algorithm>

#include "ir/operators.h"

namespace bitgauge::targets::cpu {

using ir::Constant;
using ir::Graph;
using ir::Node;
using ir::Value;

Value& add_cast(ir::Model& model, Graph& graph, Value& value, const std::string& wanted_name) {
  return model.add(graph, "Cast", {&value}, wanted_name,
                   {{"to", std::int64_t{ir::onnx_type_of(DType::float32)}}});
}

const Node& DynamicWriter::measured(Value& tensor, Graph& graph) {
  const Node*& found = measured_[{&tensor, &graph}];
  if (found != nullptr) return *found;
  Node& node = *model_.add(graph, "DynamicQuantizeLinear", {&tensor}, tensor.name + "_quantized").producer;
  for (int index = 1; const char* suffix : {"_scale", "_zero_point"})
    model_.set_output(node, index++, &model_.add_value(&graph, model_.unique_name(tensor.name + suffix)));
  return *(found = &node);
}

void DynamicWriter::use_microsoft_operator(Node& node, const std::string& op_type) {
  model_.header.opsets.try_emplace(ir::microsoft_domain, 1);
  node.domain = ir::microsoft_domain;
  node.op_type = op_type;
}

// Standard operators, in the pattern that ONNX Runtime fuses into one kernel.
void DynamicWriter::write_layer(const Step& step, const RoundedLayer& layer, const Stored& stored) {
  Node& node = *step.node;
  if (!node.domain.empty()) return write_attention(node, layer, stored);
  Graph& graph = *node.graph;
  const Dims shape = list_shape(stored.parameters.scales.size());
  const Node& input = measured(*node.input(0), graph);
  Value* const integers = stored.parameters.axis == 0 ? &store_.turned(*stored.integers, 2) : stored.integers;
  model_.become(node, "MatMulInteger",
                {input.output(0), integers, input.output(2), &store_.zero_points(stored, shape)});

  Value& output = *node.output();
  Value& sums = model_.detach(output, output.name + "_sums");
  const std::vector factors{
      &add_cast(model_, graph, sums, output.name + "_unscaled"),
      &model_.add(graph, "Mul", {input.output(1), &store_.scales(stored, shape)}, output.name + "_scale")};
  Value* const bias = layer.slot ? &model_.add_constant(layer.bias_name, Constant::of(layer.bias)) : nullptr;
  if (layer.slot && layer.slot->node == &node) {
    model_.add_node(graph, "Add", {&model_.add(graph, "Mul", factors, output.name + "_unbiased"), bias},
                    output);
    return;
  }
  model_.add_node(graph, "Mul", factors, output);
  if (layer.slot) model_.set_input(*layer.slot->node, layer.slot->input, bias);
}

void DynamicWriter::write_attention(Node& node, const RoundedLayer& layer, const Stored& stored) {
  const Dims shape = list_shape(stored.parameters.scales.size());
  const Node& input = measured(*node.input(0), *node.graph);
  std::vector<ir::Attribute> attributes = node.attributes;
  model_.become(
      node, "",
      {input.output(0), stored.integers, &model_.add_constant(layer.bias_name, Constant::of(layer.bias)),
       input.output(1), &store_.scales(stored, shape), /*mask*/ node.input(3), input.output(2),
       &store_.zero_points(stored, shape), /*past*/ node.input(4)});
  use_microsoft_operator(node, "QAttention");
  node.attributes = std::move(attributes);
  for (const char* unknown : {"qkv_hidden_sizes", "rotary_embedding_dim"}) node.erase(unknown);
}

// A MatMul drops the axis that the weight's scales are spread along if its other operand is a vector, and
// only the runtime knows that operand's rank. It folds these nodes away where it knows it beforehand.
Value& DynamicWriter::scales_for_result(const Stored& stored, const ir::Weight& weight, Value& activation) {
  const Dims& shape = stored.scale_shape;
  if (shape.size() == 1) return store_.scales(stored, {});
  Graph& graph = *weight.use.node->graph;
  const std::string name = stored.integers->name + "_scale_shape";
  const auto list = [&](const std::vector<std::int64_t>& values) {
    return &model_.add_constant(name, Constant::list(values));
  };
  Value& rank = model_.add(graph, "Shape", {&model_.add(graph, "Shape", {&activation}, name)}, name);
  Value& spread = model_.add(graph, "Slice", {list({1, 1}), list({1}), &rank}, name);
  const int axis = shape.size() - (weight.use.input == 0 ? 1 : 2);
  const std::vector parts{list({shape.begin(), shape.begin() + axis}), &spread,
                          list({shape.begin() + axis + 1, shape.end()})};
  Value& wanted = model_.add(graph, "Concat", parts, name, {{"axis", std::int64_t{0}}});
  return model_.add(graph, "Reshape", {&store_.scales(stored, shape), &wanted},
                    stored.integers->name + "_scales");
}

// The two scales are applied one after the other. ONNX Runtime would fuse their product into a kernel that
// takes only a scale for each column.
void DynamicWriter::write_other_product(const Step& step) {
  Node& node = *step.node;
  Graph& graph = *node.graph;
  const ir::Weight& weight = step.weights[0];
  const Stored stored = store_.store(step, weight, round_weight(layout_, step, weight));
  Value& activation = *node.input(1 - weight.use.input);
  const Node& input = measured(activation, graph);
  Value& scales = scales_for_result(stored, weight, activation);
  if (weight.use.input == 1) {
    model_.become(node, "MatMulInteger", {input.output(0), stored.integers, input.output(2)});
  } else {
    // There is no kernel for signed integers on the left of unsigned ones, so the weight moves up by 128.
    const std::string& name = stored.integers->name;
    const std::uint8_t middle = 128;
    Value& zero_point =
        model_.add_constant(name + "_zero_point", Constant::of(TensorView(&middle, DType::uint8, {})));
    Graph& main = model_.main();
    Value& raised = model_.add(main, "Add",
                               {&add_cast(model_, main, *stored.integers, name + "_signed"),
                                &add_cast(model_, main, zero_point, name + "_middle")},
                               name + "_raised");
    Value& left = model_.add(main, "Cast", {&raised}, name + "_unsigned",
                             {{"to", std::int64_t{ir::onnx_type_of(DType::uint8)}}});
    model_.become(node, "MatMulInteger", {&left, input.output(0), &zero_point, input.output(2)});
  }
  Value& output = *node.output();
  Value& sums =
      add_cast(model_, graph, model_.detach(output, output.name + "_sums"), output.name + "_unscaled");
  model_.add_node(graph, "Mul",
                  {&model_.add(graph, "Mul", {&sums, &scales}, output.name + "_weighted"), input.output(1)},
                  output);
}

void DynamicWriter::write_lstm(const Step& step) {
  Node& node = *step.node;
  for (int next = 8; const ir::Weight& weight : step.weights) {
    const Stored stored = store_.store(step, weight, round_weight(layout_, step, weight));
    const Dims shape{stored.scale_shape[0], stored.scale_shape[1]};
    model_.set_input(node, weight.use.input, &store_.turned(*stored.integers, 3));
    model_.set_input(node, next++, &store_.scales(stored, shape));
    model_.set_input(node, next++, &store_.zero_points(stored, shape));
  }
  node.erase("layout");
  use_microsoft_operator(node, "DynamicQuantizeLSTM");
}

}  // namespace bitgauge::targets::cpu
