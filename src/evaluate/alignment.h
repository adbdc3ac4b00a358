// Making two models comparable where one run of each would not be: they draw random numbers, or their layers
// decide how long an output is.
#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace bitgauge::evaluation {

/// Both models draw the same numbers. Where a number is rounded to a length, the float model leads and the
/// other takes its result; the two numbers before rounding are compared like an output.
class Alignment {
 public:
  /// The model is tidy, and has its types.
  explicit Alignment(const ir::Model& model);

  /// Forgets the lengths that `other` has no tensor for.
  void restrict_to(const ir::Model& other);
  /// If not, both models are run as they are.
  bool is_needed() const { return draws_numbers_ || !lengths_.empty(); }
  const std::vector<std::string>& lengths() const { return lengths_; }

  /// Gains an output for each length before rounding, and then one for each after. Returns whether its runs
  /// can be repeated in any order.
  bool lead(ir::Model& model) const;
  /// Gains the first of those outputs, and takes the second as its last inputs.
  void follow(ir::Model& model) const;

 private:
  bool expose(ir::Model& model) const;

  bool draws_numbers_;
  /// The names of the rounded tensors.
  std::vector<std::string> lengths_;
};

}  // namespace bitgauge::evaluation
