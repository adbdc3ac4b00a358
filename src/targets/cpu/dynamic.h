// Layers that find their input's range in each run.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "targets/rounding.h"
#include "targets/weight_store.h"

namespace bitgauge::targets::cpu {

/// `value` as float32.
ir::Value& add_cast(ir::Model& model, ir::Graph& graph, ir::Value& value, const std::string& wanted_name);

/// The step's node becomes the integer kernel, so that keeps the layer's name.
class DynamicWriter {
 public:
  DynamicWriter(ir::Model& model, const Layout& layout, WeightStore& store)
      : model_(model), layout_(layout), store_(store) {}

  /// A Gemm, a MatMul by a matrix, or fused attention.
  void write_layer(const Step& step, const RoundedLayer& layer, const Stored& stored);
  /// A MatMul whose weight is on the left, or is no matrix.
  void write_other_product(const Step& step);
  void write_lstm(const Step& step);

 private:
  /// The DynamicQuantizeLinear of a tensor. It gives the integers, the scale and the zero point.
  const ir::Node& measured(ir::Value& tensor, ir::Graph& graph);
  void write_attention(ir::Node& node, const RoundedLayer& layer, const Stored& stored);
  ir::Value& scales_for_result(const Stored& stored, const ir::Weight& weight, ir::Value& activation);
  void use_microsoft_operator(ir::Node& node, const std::string& op_type);

  ir::Model& model_;
  const Layout& layout_;
  WeightStore& store_;
  std::map<std::pair<const ir::Value*, const ir::Graph*>, const ir::Node*> measured_;
};

}  // namespace bitgauge::targets::cpu
