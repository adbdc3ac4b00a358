#pragma once

#include <string>
#include <vector>

#include "ir/model.h"
#include "passes/fusion/shapes.h"

namespace bitgauge::passes::fusion {

using Integers = std::vector<std::int64_t>;

/// One graph with its shapes, and the edits that the fusions share. It adds the same nodes again for each
/// layer that asks, and `merge_duplicates` then keeps one. Its names are short, since a small model's names
/// can weigh as much as a layer.
class Editor {
 public:
  Editor(ir::Model& model, ir::Graph& graph) : model(model), graph(graph), shapes(model, graph) {}

  ir::Value* add(const std::string& op_type, const std::vector<ir::Value*>& inputs,
                 std::vector<ir::Attribute> attributes = {});
  /// Adds a node that gives `result` from now on, under `name` unless it is an output.
  ir::Node& redefine(ir::Value& result, const std::string& name, const std::string& op_type,
                     const std::vector<ir::Value*>& inputs);
  /// Makes `value` an output of `node`, and no longer of its producer.
  void take_over(ir::Node& node, int index, ir::Value& value);
  /// Makes it one of ONNX Runtime's own operators.
  void make_runtime_operator(ir::Node& node);

  ir::Value* list(const Integers& numbers);
  ir::Value* number(float value);
  /// These two compute int64 tensors from the shapes of the model's inputs. The lengths are `is_given`.
  ir::Value* compute(const Length& length);
  ir::Value* compute_list(const Lengths& lengths);
  /// Merged with a Transpose before it.
  ir::Value* transpose(ir::Value* value, Integers order);

  /// `value`, or a value that it is reshaped from, if that has this shape; or else null.
  ir::Value* find_view(ir::Value* value, const Lengths& shape);

  ir::Model& model;
  ir::Graph& graph;
  Shapes shapes;

 private:
  ir::Value* compute(const Length& length, bool as_list);
};

/// Whether it changes only the shape of its first input. It may be null.
bool is_view(const ir::Node* node);
/// What `value` is reshaped from, or itself.
ir::Value* behind_views(ir::Value* value);
/// Whether `value` is the output of this standard operator.
bool comes_from(const ir::Value* value, std::string_view op_type);
/// The number in a float32 constant of one element and at most one axis, which broadcasts nothing; or NaN.
float scalar_of(const ir::Value* value);
/// Takes off the Mul and Div nodes that scale `value` by a number, and multiplies `factor` by that.
ir::Value* unscaled(ir::Value* value, double& factor);

}  // namespace bitgauge::passes::fusion
