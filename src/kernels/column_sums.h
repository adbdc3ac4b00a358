// Extremes, sums and sums of squares down the columns of a float32 matrix, in one pass.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace bitgauge::kernels {

/// An entry for each column. NaN and infinities are not skipped: they show in `squares`.
struct ColumnSums {
  explicit ColumnSums(std::int64_t columns)
      : min(columns, std::numeric_limits<float>::infinity()),
        max(columns, -std::numeric_limits<float>::infinity()),
        sum(columns),
        squares(columns) {}

  std::vector<float> min;
  std::vector<float> max;
  std::vector<double> sum;
  std::vector<double> squares;
};

/// A row-major matrix whose rows are `stride` values apart.
struct Rows {
  const float* values;
  std::int64_t count;
  std::int64_t width;
  std::int64_t stride;
};

/// Column i goes to entry `first + i` of `sums`.
void add_columns(const Rows& rows, ColumnSums& sums, std::int64_t first);

}  // namespace bitgauge::kernels
