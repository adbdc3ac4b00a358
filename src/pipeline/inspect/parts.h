// The parts of a network that its float and INT8 forms have in common.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "data/padding.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {

/// A step with the nodes that it takes in, or any other node.
struct Part {
  std::string name;
  std::string op_type;
  /// The result of a step that rounds anything. Empty for the other parts.
  std::string rounded_result;
  /// As `ChannelOrder` has it, for that result.
  bool channels_first = false;
  std::optional<data::Mask> mask;
  /// Below these the activation after it is flat, so a difference there is no error. There is none, one, or
  /// one for each index of axis 1.
  std::vector<float> floors;
};

struct Parts {
  Parts(const targets::Rescaled& rescaled, const targets::Layout& layout);

  /// Gives each node of either form of the model the number of its part, for `runtime::tag_in`. The model is
  /// tidy.
  void add_tags(ir::Model& model) const;

  /// In the model's order.
  std::vector<Part> list;
  /// The part that gives each tensor.
  std::unordered_map<std::string, std::size_t> of_tensor;
};

}  // namespace bitgauge::pipeline
