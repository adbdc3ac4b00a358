#include "kernels/row_errors.h"

#include <algorithm>

#include "kernels/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_errors.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bitgauge::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The sums of so many channels stay in the nearest cache from one row to the next.
constexpr std::size_t tile = 512;

template <class Wide>
HWY_INLINE hn::Vec<Wide> widen(Wide wide, const float* values) {
  return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<float, Wide>(), values));
}

double add_up(const float* values, std::size_t count) {
  const hn::ScalableTag<double> wide;
  const std::size_t lanes = hn::Lanes(wide);
  auto sums = hn::Zero(wide);
  std::size_t at = 0;
  for (; at + 4 * lanes <= count; at += 4 * lanes) {
    const float* const from = values + at;
    prefetch_ahead(from, static_cast<std::int64_t>(4 * lanes));
    sums = hn::Add(sums, hn::Add(hn::Add(widen(wide, from), widen(wide, from + lanes)),
                                 hn::Add(widen(wide, from + 2 * lanes), widen(wide, from + 3 * lanes))));
  }
  double sum = hn::ReduceSum(wide, sums);
  for (; at < count; ++at) sum += values[at];
  return sum;
}

/// As many of the channels as fill whole vectors. Returns the first that is left.
template <class Wide>
HWY_INLINE std::size_t add_stretch(Wide wide, RowPair row, const double* centres, std::size_t at,
                                   std::size_t end, RowErrors& sums) {
  double* const first = sums.first.data();
  double* const second = sums.second.data();
  double* const noise = sums.noise.data();
  auto products = hn::Zero(wide);
  auto their_squares = products;
  auto our_squares = products;
  for (; at + hn::Lanes(wide) <= end; at += hn::Lanes(wide)) {
    const auto x = widen(wide, row.theirs + at);
    const auto y = widen(wide, row.ours + at);
    products = hn::MulAdd(x, y, products);
    their_squares = hn::MulAdd(x, x, their_squares);
    our_squares = hn::MulAdd(y, y, our_squares);
    const auto shifted = hn::Sub(x, hn::Set(wide, row.their_shift));
    const auto distance = hn::Sub(shifted, hn::LoadU(wide, centres + at));
    const auto error = hn::Sub(hn::Sub(y, hn::Set(wide, row.our_shift)), shifted);
    hn::StoreU(hn::Add(hn::LoadU(wide, first + at), distance), wide, first + at);
    hn::StoreU(hn::Add(hn::LoadU(wide, second + at), hn::Mul(distance, distance)), wide, second + at);
    hn::StoreU(hn::Add(hn::LoadU(wide, noise + at), hn::Mul(error, error)), wide, noise + at);
  }
  sums.product += hn::ReduceSum(wide, products);
  sums.their_square += hn::ReduceSum(wide, their_squares);
  sums.our_square += hn::ReduceSum(wide, our_squares);
  return at;
}

void add_tiles(std::span<const RowPair> rows, std::span<const double> centres, RowErrors& sums) {
  for (std::size_t begin = 0; begin < centres.size(); begin += tile) {
    const std::size_t end = std::min(begin + tile, centres.size());
    for (const RowPair& row : rows) {
      const std::size_t rest = add_stretch(hn::ScalableTag<double>(), row, centres.data(), begin, end, sums);
      if (rest < end) add_stretch(hn::CappedTag<double, 1>(), row, centres.data(), rest, end, sums);
    }
  }
}

}  // namespace
}  // namespace bitgauge::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::kernels {

HWY_EXPORT(add_up);
HWY_EXPORT(add_tiles);

double sum_of(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(add_up)(values.data(), values.size());
}

void add_row_errors(std::span<const RowPair> rows, std::span<const double> centres, RowErrors& sums) {
  HWY_DYNAMIC_DISPATCH(add_tiles)(rows, centres, sums);
}

}  // namespace bitgauge::kernels
#endif
