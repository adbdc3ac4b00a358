// The one form of matrix product that error-compensated rounding needs.
#pragma once

#include <cstdint>

namespace bitgauge::kernels {

/// Rows that lie `stride` values apart.
template <class T>
struct Strided {
  T* values;
  std::int64_t stride;
};

struct ProductShape {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// sums[m][n] += factor * Σ left[k][m] * right[k][n]. The order of each sum depends only on `depth`, so a
/// caller may cut the result into any tiles. It is fastest with some hundred rows.
void add_products(Strided<float> sums, Strided<const float> left, Strided<const float> right,
                  const ProductShape& shape, float factor = 1);

}  // namespace bitgauge::kernels
