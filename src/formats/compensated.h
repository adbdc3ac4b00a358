// Error-compensated rounding: GPTQ (Frantar et al., 2022). Each weight's rounding error is passed on to the
// weights that are not rounded yet, as far as their inputs can stand in for its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bitgauge/executor.h"
#include "formats/filters.h"
#include "formats/format.h"

namespace bitgauge::formats {

/// The sum of x·xᵀ over the inputs x of a filter.
struct SecondMoments {
  explicit SecondMoments(std::int64_t size) : size(size), upper(size * size) {}

  /// `inputs` are rows of `size` values.
  void add(std::span<const float> inputs, const Executor& executor);

  std::int64_t size;
  std::int64_t rows = 0;
  /// A square matrix, of which only the diagonal and what is above it mean anything.
  std::vector<float> upper;
};

/// No result depends on the executor.
class Compensator {
 public:
  /// One for each group of filters. They may be singular, or hold nothing.
  Compensator(std::vector<SecondMoments> groups, const Executor& executor);

  /// `scales` has one entry for each filter.
  Array<std::int8_t> round(const Floats& weight, const FilterLayout& layout, std::span<const float> scales,
                           const Format& format, const Executor& executor) const;

 private:
  struct Group {
    /// The inputs by rising power. Rounding begins with the last.
    std::vector<std::int64_t> order;
    /// [i][j], for j below i: the share of the error of input i that input j takes over.
    std::vector<float> shares;
  };

  std::vector<Group> groups_;
};

}  // namespace bitgauge::formats
