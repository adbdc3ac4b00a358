#include "kernels/column_sums.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/column_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bitgauge::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Adds as many columns as `wide` has lanes, keeping their totals in registers.
template <class Wide>
HWY_INLINE void add_strip(Wide wide, const float* values, std::int64_t count, std::int64_t stride,
                          ColumnSums& sums, std::int64_t at) {
  const hn::Rebind<float, Wide> narrow;
  auto min = hn::LoadU(narrow, &sums.min[at]);
  auto max = hn::LoadU(narrow, &sums.max[at]);
  auto sum = hn::Zero(wide);
  auto squares = hn::Zero(wide);
  std::int64_t row = 0;
  // Two rows at a time halve the chain of additions that wait for each other.
  for (; row + 1 < count; row += 2) {
    const auto a = hn::LoadU(narrow, values + row * stride);
    const auto b = hn::LoadU(narrow, values + (row + 1) * stride);
    min = hn::Min(min, hn::Min(a, b));
    max = hn::Max(max, hn::Max(a, b));
    const auto x = hn::PromoteTo(wide, a);
    const auto y = hn::PromoteTo(wide, b);
    sum = hn::Add(sum, hn::Add(x, y));
    // The square of a float32 is exact in float64, so FMA changes no bit.
    squares = hn::Add(squares, hn::MulAdd(x, x, hn::Mul(y, y)));
  }
  if (row < count) {
    const auto a = hn::LoadU(narrow, values + row * stride);
    min = hn::Min(min, a);
    max = hn::Max(max, a);
    const auto x = hn::PromoteTo(wide, a);
    sum = hn::Add(sum, x);
    squares = hn::MulAdd(x, x, squares);
  }
  hn::StoreU(min, narrow, &sums.min[at]);
  hn::StoreU(max, narrow, &sums.max[at]);
  hn::StoreU(hn::Add(sum, hn::LoadU(wide, &sums.sum[at])), wide, &sums.sum[at]);
  hn::StoreU(hn::Add(squares, hn::LoadU(wide, &sums.squares[at])), wide, &sums.squares[at]);
}

void add_strips(const Rows& rows, ColumnSums& sums, std::int64_t first) {
  const hn::ScalableTag<double> wide;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(wide));
  // So few rows that their cache lines are still there for the next strip, even where all share one set.
  const std::int64_t together = rows.stride <= 16 ? 256 : 8;
  for (std::int64_t row = 0; row < rows.count; row += together) {
    const float* const values = rows.values + row * rows.stride;
    const std::int64_t count = std::min(together, rows.count - row);
    std::int64_t column = 0;
    for (; column + lanes <= rows.width; column += lanes)
      add_strip(wide, values + column, count, rows.stride, sums, first + column);
    for (; column < rows.width; ++column)
      add_strip(hn::CappedTag<double, 1>(), values + column, count, rows.stride, sums, first + column);
  }
}

}  // namespace
}  // namespace bitgauge::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::kernels {

HWY_EXPORT(add_strips);

void add_columns(const Rows& rows, ColumnSums& sums, std::int64_t first) {
  HWY_DYNAMIC_DISPATCH(add_strips)(rows, sums, first);
}

}  // namespace bitgauge::kernels
#endif
