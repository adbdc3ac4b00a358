// The steps that turn the column sums of some rows into their results. All but the last work on scratch rows,
// which have a vector of slack at the end.
// Highway includes this once for each target, after <hwy/highway.h>; hence the toggling guard.
#if defined(BITGAUGE_KERNELS_POOLING_ROW_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BITGAUGE_KERNELS_POOLING_ROW_STEPS_INL_H
#undef BITGAUGE_KERNELS_POOLING_ROW_STEPS_INL_H
#else
#define BITGAUGE_KERNELS_POOLING_ROW_STEPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/pooling/row_plan.h"
#include "kernels/pooling/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {

/// Sums windows of at most `chain_along_row` columns along four rows at once, which gives four independent
/// chains and shares the loops. The rows are `pitch` apart, in `from` and in `to`. A vector of `d` holds
/// inner channels; what it holds beyond them is overwritten by the next column.
template <class D, class A = hn::TFromD<D>>
HWY_INLINE void sum_short_windows(D d, std::span<const pooling::Band> bands, std::int64_t inner,
                                  const A* from, A* to, std::int64_t pitch) {
  const std::int64_t lanes = hn::Lanes(d);
  for (const pooling::Band& band : bands) {
    // The channels go downwards, so that a vector that runs over its column is put right by a later one.
    for (std::int64_t k = (inner - 1) / lanes * lanes; k >= 0; k -= lanes) {
      const A* in = from + band.sources.begin * inner + k;
      auto sum0 = hn::LoadU(d, in), sum1 = hn::LoadU(d, in + pitch);
      auto sum2 = hn::LoadU(d, in + 2 * pitch), sum3 = hn::LoadU(d, in + 3 * pitch);
      for (std::int64_t left = band.sources.length(); --left > 0;) {
        in += inner;
        sum0 = hn::Add(sum0, hn::LoadU(d, in));
        sum1 = hn::Add(sum1, hn::LoadU(d, in + pitch));
        sum2 = hn::Add(sum2, hn::LoadU(d, in + 2 * pitch));
        sum3 = hn::Add(sum3, hn::LoadU(d, in + 3 * pitch));
      }
      A* out = to + band.targets.begin * inner + k;
      for (std::int64_t left = band.targets.length(); left > 0; --left, out += inner) {
        hn::StoreU(sum0, d, out);
        hn::StoreU(sum1, d, out + pitch);
        hn::StoreU(sum2, d, out + 2 * pitch);
        hn::StoreU(sum3, d, out + 3 * pitch);
      }
    }
  }
}

/// Sums windows of any length along one row.
template <class A>
void sum_long_windows(std::span<const pooling::Band> bands, std::int64_t inner, const A* from, A* to,
                      std::vector<double>& scratch) {
  for (const pooling::Band& band : bands) {
    A* const first = to + band.targets.begin * inner;
    if (inner == 1) {
      *first = static_cast<A>(sum_runs<1, A>({from + band.sources.begin}, band.sources.length())[0]);
    } else {
      sum_box<false, A>({from + band.sources.begin * inner, inner, {band.sources.length(), inner}}, first,
                        scratch);
    }
    for (std::int64_t x = 1; x < band.targets.length(); ++x) std::copy_n(first, inner, first + x * inner);
  }
}

/// Divides each value by `factor` times its own divisor.
template <class A>
HWY_INLINE void divide_row(A* row, std::int64_t length, const A* divisors, A factor) {
  const hn::ScalableTag<A> d;
  for (std::int64_t x = 0; x < length; x += hn::Lanes(d)) {
    const auto divisor = hn::Mul(hn::LoadU(d, divisors + x), hn::Set(d, factor));
    hn::StoreU(hn::Div(hn::LoadU(d, row + x), divisor), d, row + x);
  }
}

/// It also looks at the slack, so false only means that the row deserves a closer look.
template <class A>
HWY_INLINE bool surely_finite(const A* row, std::int64_t length) {
  const hn::ScalableTag<A> d;
  auto finite = hn::IsFinite(hn::LoadU(d, row));
  for (std::int64_t x = hn::Lanes(d); x < length; x += hn::Lanes(d)) {
    finite = hn::And(finite, hn::IsFinite(hn::LoadU(d, row + x)));
  }
  return hn::AllTrue(d, finite);
}

/// Rounds a scratch row into the target, writing nothing beyond `length`.
template <class T>
HWY_INLINE void store_row(const Accumulate<T>* row, std::int64_t length, T* to) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  if (length < lanes) return store_narrow(hn::LoadU(d, row), d, to, length);
  for (std::int64_t x = 0; x < length - lanes; x += lanes) store_narrow(hn::LoadU(d, row + x), d, to + x);
  store_narrow(hn::LoadU(d, row + length - lanes), d, to + length - lanes);
}

}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
