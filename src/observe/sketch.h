#pragma once

#include <cstdint>
#include <span>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "kernels/sketch.h"

namespace bitgauge::observe {

/// A histogram with 256 bins in each octave. It needs no range, so it takes one pass, merges exactly, and
/// does not depend on the order of the values.
class Sketch {
 public:
  Sketch() = default;
  /// From stored state. Throws ValueError unless some values could have given these counts.
  explicit Sketch(kernels::SketchCounts counts);

  void observe(const TensorView& values, const Executor& executor = serial_executor());
  void merge(const Sketch& other);
  /// This and what a GPU has counted, from a copy of its `kernels::sketch_counters` counters on the host.
  Sketch with_counters(std::span<const std::int64_t> counters) const;
  /// As if every value below `floor`, which must be negative, had been `floor`.
  Sketch raised_to(float floor) const;

  const kernels::SketchCounts& counts() const { return counts_; }
  /// How many finite values were seen, zeros included.
  std::int64_t finite() const;

  bool operator==(const Sketch&) const = default;

 private:
  kernels::SketchCounts counts_;
};

}  // namespace bitgauge::observe
