// Running a chain of steps on the tiles of a kernel's result.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "operators/kernels/sizes.h"
#include "operators/step.h"

namespace bitgauge::operators {

/// Steps in the form in which they run.
struct Chain {
  /// There is at least one step.
  Chain(std::vector<Step> given, std::int64_t channels);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  std::vector<Step> steps;
  std::int64_t channels;
  /// The scale and then the shift of each step. A whole vector can be loaded from any channel.
  std::int64_t padded_channels;
  hwy::AlignedVector<float> factors;
  /// The last step, if storing its bytes does its rounding and its lower bound.
  const Step* saturating = nullptr;
  /// The step before that one, if nothing else needs its result, so that one pass does both.
  const Step* before_saturating = nullptr;
  /// Whether the first step only adds an operand for the second.
  bool begins_by_adding = false;
};

/// A part of a result, which is a matrix with a column for each channel.
struct Tile {
  /// Null for zeros. Each row can be read up to a whole group.
  const float* values;
  std::int64_t stride;
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

/// A chain, with the tensors of one run.
struct Sink {
  struct Operand {
    const void* data;
    bool holds_bytes;
    /// Whether it has one row for each sample, as a gate does, and not one for each row of the result.
    bool is_by_sample;
  };

  void take(const Tile& tile) const;

  const Chain& chain;
  std::span<const Operand> operands;
  std::span<void* const> outputs;
  /// How many rows of the result share a row of an operand that `is_by_sample`.
  std::int64_t sample_rows;
};

}  // namespace bitgauge::operators
