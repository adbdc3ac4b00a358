// Small models written as text, and what ONNX Runtime makes of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "core/fail.h"
#include "ir/files.h"
#include "runtime/session.h"

namespace bitgauge::test {

/// `graph` is in ONNX's textual syntax.
inline ir::Model model_of(const std::string& graph, int opset = 17) {
  ir::Model model = ir::parse(fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> {})", opset, graph));
  model.tidy();
  return model;
}

/// In every graph, in order.
inline std::vector<std::string> operators_of(const ir::Model& model) {
  std::vector<std::string> op_types;
  for (const ir::Node* node : model.nodes()) op_types.push_back(node->op_type);
  return op_types;
}

inline ir::Node& node_named(const ir::Model& model, const std::string& name) {
  const std::vector<ir::Node*> nodes = model.nodes();
  return *nodes.at(std::ranges::find(nodes, name, &ir::Node::name) - nodes.begin());
}

inline Floats normal(const Dims& shape, unsigned seed, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> draw(0, deviation);
  Floats values{shape, std::vector<float>(element_count(shape))};
  std::ranges::generate(values.values, [&] { return draw(random); });
  return values;
}

/// The first output of a model with one input, for each of `inputs` in turn.
inline std::vector<float> outputs_of(const ir::Model& model, const std::vector<Floats>& inputs) {
  const runtime::Session session(model, {.threads = 1}, "the model");
  std::vector<float> values;
  for (const Floats& input : inputs) {
    const TensorView view(input.values.data(), DType::float32, input.shape);
    const runtime::Session::Result result = session.run(std::span(&view, 1));
    const TensorView output = result.outputs.at(0).view();
    values.insert(values.end(), output.as<float>(), output.as<float>() + output.size());
  }
  return values;
}

/// The root of the squared error over the squared values.
inline double relative_error(const std::vector<float>& expected, const std::vector<float>& actual) {
  if (expected.size() != actual.size()) return INFINITY;
  double signal = 1e-20;
  double noise = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    signal += std::pow(double{expected[at]}, 2);
    noise += std::pow(double{expected[at]} - actual[at], 2);
  }
  return std::sqrt(noise / signal);
}

}  // namespace bitgauge::test
