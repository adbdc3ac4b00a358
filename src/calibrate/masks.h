// Which inputs mark padding, found by how the graph uses them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/padding.h"
#include "ir/model.h"

namespace bitgauge::calibration {

/// It does not refer to the model afterwards.
class Masks {
 public:
  /// The model is tidy, and its constants are folded.
  explicit Masks(const ir::Model& model);

  /// The mask of the sequence whose positions `tensor` has. A model's only mask is that of every tensor.
  std::optional<data::Mask> of(const std::string& tensor) const;

  /// A set of the model's first 64 inputs.
  using Inputs = std::uint64_t;
  struct Found {
    data::Mask mask;
    /// Those whose positions it hides.
    Inputs sequence = 0;
  };

 private:
  std::vector<Found> masks_;
  /// The inputs whose positions each tensor has. Kept only if there are several masks.
  std::unordered_map<std::string, Inputs> sequences_;
};

}  // namespace bitgauge::calibration
