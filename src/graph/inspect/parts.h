// The parts of a network that its float and INT8 forms have in common.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/plan.h"

namespace bitgauge::graph {

/// A step with the nodes that it takes in, or any other node.
struct Part {
  std::string name;
  std::string op_type;
  /// The result of a step that computes on integers. Empty for the other parts.
  std::string rounded_result;
  /// As `ChannelOrder` has it, for that result.
  bool channels_first = false;
  /// Below these the activation after it is flat, so a difference there is no error. There is none, one, or
  /// one for each index of axis 1.
  std::vector<float> floors;
};

struct Parts {
  /// `model` is the float model that `plan` was made for.
  Parts(Model& model, const Plan& plan, const Calibration& calibration);

  /// In the model's order.
  std::vector<Part> list;
  /// The part that gives each tensor.
  std::unordered_map<std::string, std::size_t> of_tensor;
};

/// Copies either form of the model with the number of its part in the name of every node and tensor. ONNX
/// Runtime names most fused kernels after one of those. External data stays where it is.
void write_tagged(const std::filesystem::path& model, const Parts& parts,
                  const std::filesystem::path& tagged);
/// The part that a kernel of such a copy works for, if its name tells.
std::optional<std::size_t> tag_in(std::string_view kernel);

}  // namespace bitgauge::graph
