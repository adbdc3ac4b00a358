// Which tensors a list of steps makes 8 bits wide, and with what parameters.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/parameters.h"
#include "targets/target.h"

namespace bitgauge::targets {

/// By the name of the tensor. One that is there without a range is known to have none, and borrows none.
using Ranges = std::map<std::string, std::optional<Range>>;

/// Those of a HardSigmoid in integers, whatever the samples gave.
inline formats::ActivationParameters gate_parameters() {
  return formats::ActivationParameters::covering({0, 1}, formats::uint8_affine);
}

struct QuantizedTensor {
  ir::Value* value;
  formats::ActivationParameters parameters;
  /// Whether every reader gets the rounded values. If not, float nodes go on reading the exact ones.
  bool replaces_float = false;
};

class Layout {
 public:
  /// Without `ranges`, every tensor is taken to have one, and the parameters mean nothing.
  Layout(const Target& target, const ir::Model& model, std::optional<Ranges> ranges);

  const Target& target() const { return *target_; }
  /// A tensor without a range borrows that of the one before it, through operators that cannot widen it.
  std::optional<formats::ActivationParameters> parameters_for(const ir::Value& tensor) const;
  /// The first tensor that a step needs a range for and that has none, or null.
  const ir::Value* lacks_range(const Step& step) const;
  bool is_quantized(const ir::Value& tensor) const { return tensors.contains(tensor.name); }
  /// Whether it exists only as integers.
  bool is_integer(const ir::Value& tensor) const;
  const formats::ActivationParameters& parameters_of(const ir::Value& tensor) const {
    return tensors.at(tensor.name).parameters;
  }

  /// In the order of the model. The step must lack no range, and a movement's input must be integer.
  void add(const Step& step);
  /// After the last step: a product gives float unless an integer node reads it, and then nothing else.
  void settle_products();

  std::vector<Step> steps;
  std::map<std::string, QuantizedTensor> tensors;
  /// The tensors whose parameters come from a range of their own.
  std::vector<ir::Value*> calibrated;

 private:
  bool rounds_result(const Step& step) const;
  QuantizedTensor& quantize(ir::Value& tensor);
  void quantize_result(const Step& step);

  const Target* target_;
  std::optional<Ranges> ranges_;
};

}  // namespace bitgauge::targets
