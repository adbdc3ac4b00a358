// The weights and biases of an INT8 model, and the nodes that only they need.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "graph/editor.h"
#include "graph/weights.h"
#include "graph/write_qdq.h"

namespace bitgauge::graph {

class LayerWriter {
 public:
  LayerWriter(Editor& editor, const Plan& plan, const Calibration& calibration)
      : editor_(editor), plan_(plan), calibration_(calibration) {}

  /// Rewrites every step that has a weight or a table. The names of their activations do not change.
  Written run() &&;

 private:
  /// Integers in the model, with their scales.
  struct Stored {
    std::string name;
    std::vector<float> scales;
  };
  struct Layer;

  Layer quantize(const Step& step);
  std::string store(const Step& step, const Layer& layer, bool transposed);
  std::string add_dequantize(const std::string& name, const std::string& integers,
                             const std::vector<float>& scales, const TensorView& zero_points, int axis);
  std::string add(const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::string& name);
  void write_static(const Step& step);
  void write_dynamic(const Step& step);
  void write_lookup(const Step& step);

  Editor& editor_;
  const Plan& plan_;
  const Calibration& calibration_;
  /// Layers that share a weight share its integers too, wherever their scales came out the same.
  std::map<std::tuple<std::string, int, bool, std::vector<float>>, std::string> weights_;
  std::map<std::string, Stored> tables_;
  /// The DynamicQuantizeLinear of each tensor that has one.
  std::map<std::string, const onnx::NodeProto*> measured_;
  std::vector<std::string> saturating_;
  Written written_;
};

}  // namespace bitgauge::graph
