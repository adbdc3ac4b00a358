#pragma once

#include <cstdint>
#include <span>

#include "bitgauge/verdict.h"
#include "evaluate/sample.h"

namespace bitgauge::evaluation {

/// Counts top-1 matches in an output that has one row of class scores for each sample.
class Top1 {
 public:
  /// `labels` are by sample index, and may be empty. If not, any other output is an Error.
  explicit Top1(std::span<const std::int64_t> labels) : labels_(labels) {}

  void add(const Samples& expected, const Samples& actual, const data::Batch& batch);
  /// Sets the agreement and the accuracies, if every sample had such a row.
  void report(Comparison& comparison) const;
  /// In points. It has no bar.
  Measure drop() const;

 private:
  std::span<const std::int64_t> labels_;
  std::int64_t classes_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t agreeing_ = 0;
  std::int64_t float_right_ = 0;
  std::int64_t int8_right_ = 0;
  /// Samples that one model gets right and the other does not.
  std::int64_t changed_ = 0;
};

}  // namespace bitgauge::evaluation
