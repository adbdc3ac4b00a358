#include <algorithm>

#include "core/fail.h"
#include "ir/operators.h"
#include "ir/standard.h"
#include "passes/passes.h"

namespace bitgauge::passes {
namespace {

using ir::Model;
using ir::Node;
using ir::Value;

/// Before operator set 13, Hardmax takes all axes from `axis` on as one. On a matrix the two meanings agree.
void flatten_hardmax(Model& model, Node& node) {
  ir::Graph& graph = *node.graph;
  Value& input = *node.input(0);
  Value& output = *node.output();
  model.set_input(
      node, 0,
      &model.add(graph, "Flatten", {&input}, output.name + "_rows", {{"axis", node.integer("axis", 1)}}));
  node.set("axis", std::int64_t{1});
  Value& chosen = model.detach(output, output.name + "_chosen");
  model.add_node(graph, "Reshape", {&chosen, &model.add(graph, "Shape", {&input}, output.name + "_shape")},
                 output);
}

/// Early image models begin with this operator, which left ONNX after set 9.
void spell_out_image_scaler(Model& model, Node& node) {
  const std::string& name = node.output()->name;
  const auto* given = node.find<std::vector<float>>("bias");
  const std::vector<float> bias = given != nullptr ? *given : std::vector{0.0F};
  Value& scale = model.add_constant(name + "_scale", ir::Constant::of(Floats{{}, {node.number("scale", 1)}}));
  model.become(
      node, "Add",
      {&model.add(*node.graph, "Mul", {node.input(0), &scale}, name + "_scaled"),
       &model.add_constant(name + "_bias", ir::Constant::of(Floats{{std::ssize(bias), 1, 1}, bias}))});
}

std::optional<std::vector<float>> known_values(const Value& value) {
  const ir::Constant* constant = value.float32();
  if (value.producer != nullptr && value.producer->is("Constant"))
    constant = value.producer->find<ir::Constant>("value");
  if (constant == nullptr || !constant->is_readable()) return std::nullopt;
  return constant->floats().values;
}

/// Before operator set 11, Resize counts positions from the corner. The nearest one is then the one before
/// where an axis grows, and the one after where it shrinks. If it may do both, it takes two nodes.
void keep_old_resize(Model& model, Node& node, bool can_shrink) {
  node.set("coordinate_transformation_mode", "asymmetric");
  node.set("nearest_mode", "floor");
  Value* const scales = node.input(2);
  if (!can_shrink || scales == nullptr || node.text("mode", "nearest") != "nearest") return;
  const std::optional<std::vector<float>> known = known_values(*scales);
  if (known && std::ranges::all_of(*known, [](float scale) { return scale >= 1; })) return;
  if (known && std::ranges::all_of(*known, [](float scale) { return scale <= 1; }))
    return node.set("nearest_mode", "ceil");

  ir::Graph& graph = *node.graph;
  const std::string& name = node.output()->name;
  Value& one = model.add_constant(name + "_one", ir::Constant::of(Floats{{}, {1}}));
  Value& shrinking = model.add(graph, "Min", {scales, &one}, name + "_shrinking");
  Value& shrunk = model.add(graph, "Resize", {node.input(0), node.input(1), &shrinking}, name + "_shrunk",
                            node.attributes);
  shrunk.producer->set("nearest_mode", "ceil");
  model.set_input(node, 0, &shrunk);
  model.set_input(node, 2, &model.add(graph, "Max", {scales, &one}, name + "_growing"));
}

/// From operator set 11 on, little changes but that these attributes become inputs. ONNX's converter takes
/// time with the square of the nodes, so it is kept for what needs it: Dropout's ratio, and the rank before a
/// Softmax.
bool convert_directly(Model& model) {
  const auto moving = [](const Node& node) {
    return node.is("Split") ? "split" : node.is_any({"ReduceSum", "Squeeze", "Unsqueeze"}) ? "axes" : "";
  };
  const auto is_simple = [&](const Node* node) {
    if (node->is_any({"LogSoftmax", "Softmax"})) return node->integer("axis", 1) == -1;
    return !node->domain.empty() || *moving(*node) != 0 || fits_opset(*node, oldest_opset);
  };
  const std::vector<Node*> nodes = model.nodes();
  if (model.opset() < 11 || !std::ranges::all_of(nodes, is_simple)) return false;
  for (Node* node : nodes) {
    const auto* list = node->find<std::vector<std::int64_t>>(moving(*node));
    if (list == nullptr) continue;
    model.set_input(*node, 1, &model.add_constant(moving(*node), ir::Constant::list(*list)));
    node->erase(moving(*node));
  }
  model.header.opsets[""] = oldest_opset;
  return true;
}

}  // namespace

void raise_opset(Model& model) {
  const int given = model.opset();
  if (given >= oldest_opset) return;
  if (given == 0) {  // It has only operators of other domains.
    model.header.opsets[""] = oldest_opset;
    return;
  }
  for (Node* node : model.nodes()) {
    if (node->is("Hardmax")) flatten_hardmax(model, *node);
    if (node->is("ImageScaler") && node->input(0) != nullptr && node->output() != nullptr)
      spell_out_image_scaler(model, *node);
  }
  model.tidy();
  if (convert_directly(model)) return;
  try {
    // The converter's form of such a Scan does not run. That is no matter if there is nothing to quantize.
    const auto has_batch_axis = [&](const Node* node) { return given < 9 && node->is("Scan"); };
    const auto is_layer = [](const Node* node) { return !weight_inputs(*node).empty(); };
    if (std::ranges::any_of(model.nodes(), has_batch_axis) && std::ranges::any_of(model.nodes(), is_layer))
      fail("Scan has lost its batch axis since");
    convert_opset(model, oldest_opset);
  } catch (const std::exception& error) {
    fail("it cannot be converted from operator set {} to {} ({}); export it with a newer one", given,
         oldest_opset, error.what());
  }
  for (Node* node : model.nodes()) {
    if (given < 11 && node->is("Resize")) keep_old_resize(model, *node, given == 10);
  }
}

}  // namespace bitgauge::passes
