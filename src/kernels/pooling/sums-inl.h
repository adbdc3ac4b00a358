// Sums that stay accurate at any length: short chains in the accumulate type, joined in float64.
// Highway includes this once for each target, after <hwy/highway.h>; hence the toggling guard.
#if defined(BITGAUGE_KERNELS_POOLING_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BITGAUGE_KERNELS_POOLING_SUMS_INL_H
#undef BITGAUGE_KERNELS_POOLING_SUMS_INL_H
#else
#define BITGAUGE_KERNELS_POOLING_SUMS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {

/// The most additions in a row, in the accumulate type, that a value goes through across rows and along a
/// row. With a few other roundings that makes fewer than 64, which keeps the error below 2^-18 of the mean
/// magnitude.
constexpr std::int64_t chain_across_rows = 32;
constexpr std::int64_t chain_along_row = 24;

/// Asks for the memory `ahead` bytes past `Vectors` vectors at `from`. It may lie outside the tensor.
template <int Vectors, class D, class T>
HWY_INLINE void prefetch(D d, const T* from, std::int64_t ahead) {
  for (std::size_t line = 0; line < Vectors * hn::MaxLanes(d) * sizeof(T); line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the tensor.
    hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(from) + ahead + line));
  }
}

/// The sums of one or four runs of `count` adjacent values. Four streams draw about a third more from memory
/// than one does. A run's sum has the same bits either way.
template <std::size_t Runs, class T>
HWY_INLINE std::array<double, Runs> sum_runs(const std::array<const T*, Runs>& runs, std::int64_t count) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
  const auto for_each_run = [&](auto step) HWY_ATTR {
    step(0, sum0);
    if constexpr (Runs == 4) step(1, sum1), step(2, sum2), step(3, sum3);
  };
  // What fills no whole vector comes first, as part of a whole one: a partial load of 16-bit values is slow.
  std::int64_t x = count % lanes;
  for_each_run([&](int i, auto& sum) HWY_ATTR {
    sum = count < lanes ? load_wide(d, runs[i], count)
                        : hn::IfThenElseZero(hn::FirstN(d, x), load_wide(d, runs[i]));
  });
  std::array<double, Runs> totals{};
  do {
    const std::int64_t stop = std::min(count, x + (chain_along_row - 4) * 4 * lanes);
    for (; x + 4 * lanes <= stop; x += 4 * lanes) {
      for_each_run([&](int i, auto& sum) HWY_ATTR {
        const T* const from = runs[i] + x;
        sum = hn::Add(sum, hn::Add(hn::Add(load_wide(d, from), load_wide(d, from + lanes)),
                                   hn::Add(load_wide(d, from + 2 * lanes), load_wide(d, from + 3 * lanes))));
      });
    }
    for (; x < stop; x += lanes) {
      for_each_run([&](int i, auto& sum) HWY_ATTR { sum = hn::Add(sum, load_wide(d, runs[i] + x)); });
    }
    for_each_run([&](int i, auto& sum) HWY_ATTR {
      totals[i] += hn::ReduceSum(d, sum);
      sum = hn::Zero(d);
    });
  } while (x < count);
  return totals;
}

/// Rows at equal distances along one axis.
struct RowRun {
  std::int64_t count = 1;
  std::int64_t stride = 0;
  /// One for each row, in a weighted sum.
  const double* weights = nullptr;
};

/// A grid of rows, each `length` adjacent values.
template <class T>
struct Box {
  const T* corner;
  std::int64_t length;
  /// Walked in the inner loop. Giving it the longer stride turns each of its rows into a stream through
  /// memory.
  RowRun inner;
  RowRun outer;
  /// How many bytes beyond each load to prefetch.
  std::int64_t ahead = 0;
};

template <bool Weighted, class D>
HWY_INLINE hn::Vec<D> add_row(D d, hn::Vec<D> sum, hn::Vec<D> values, const RowRun& run, std::int64_t i) {
  if constexpr (Weighted)
    return hn::MulAdd(values, hn::Set(d, static_cast<hn::TFromD<D>>(run.weights[i])), sum);
  return hn::Add(sum, values);
}

/// Sums two or four vectors of columns, from column `x`, in registers. `load(pointer)` gives one vector.
template <bool Weighted, int Vectors, class T, class Load>
HWY_INLINE void sum_strip(const Box<T>& box, std::int64_t x, Accumulate<T>* to, Load load) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  // Vectors that would pass the end move back, and compute some sums twice.
  const std::int64_t last = std::max<std::int64_t>(box.length - lanes, 0);
  const std::int64_t x0 = std::min(x, last), x1 = std::min(x + lanes, last);
  const std::int64_t x2 = std::min(x + 2 * lanes, last), x3 = std::min(x + 3 * lanes, last);
  auto total0 = hn::Zero(d), total1 = total0, total2 = total0, total3 = total0;
  for (std::int64_t z = 0; z < box.outer.count; ++z) {
    auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
    for (std::int64_t y = 0; y < box.inner.count; ++y) {
      const T* const row = box.corner + z * box.outer.stride + y * box.inner.stride;
      if constexpr (!Weighted) prefetch<Vectors>(d, row + x0, box.ahead);
      sum0 = add_row<Weighted>(d, sum0, load(row + x0), box.inner, y);
      sum1 = add_row<Weighted>(d, sum1, load(row + x1), box.inner, y);
      if constexpr (Vectors == 4) {
        sum2 = add_row<Weighted>(d, sum2, load(row + x2), box.inner, y);
        sum3 = add_row<Weighted>(d, sum3, load(row + x3), box.inner, y);
      }
    }
    total0 = add_row<Weighted>(d, total0, sum0, box.outer, z);
    total1 = add_row<Weighted>(d, total1, sum1, box.outer, z);
    total2 = add_row<Weighted>(d, total2, sum2, box.outer, z);
    total3 = add_row<Weighted>(d, total3, sum3, box.outer, z);
  }
  hn::StoreU(total0, d, to + x0);
  hn::StoreU(total1, d, to + x1);
  if constexpr (Vectors == 4) {
    hn::StoreU(total2, d, to + x2);
    hn::StoreU(total3, d, to + x3);
  }
}

template <bool Weighted, class T>
HWY_INLINE void sum_small_box(const Box<T>& box, Accumulate<T>* to) {
  const hn::ScalableTag<Accumulate<T>> d;
  const std::int64_t lanes = hn::Lanes(d);
  if (HWY_UNLIKELY(box.length < lanes)) {
    return sum_strip<Weighted, 2>(box, 0, to,
                                  [&](const T* from) HWY_ATTR { return load_wide(d, from, box.length); });
  }
  const auto load = [d](const T* from) HWY_ATTR { return load_wide(d, from); };
  std::int64_t x = 0;
  for (; x + 2 * lanes < box.length; x += 4 * lanes) sum_strip<Weighted, 4>(box, x, to, load);
  if (x < box.length) sum_strip<Weighted, 2>(box, x, to, load);
}

template <bool Weighted, class T>
HWY_NOINLINE void sum_large_box(const Box<T> box, Accumulate<T>* to, std::vector<double>& scratch) {
  const auto part_of = [](const RowRun& run, std::int64_t first, std::int64_t most) {
    return RowRun{std::min(most, run.count - first), run.stride, Weighted ? run.weights + first : nullptr};
  };
  const std::int64_t most_inner = std::min(box.inner.count, chain_across_rows * 3 / 4);
  const std::int64_t most_outer = chain_across_rows - most_inner;
  scratch.assign(box.length, 0);
  double* const totals = scratch.data();
  for (std::int64_t z = 0; z < box.outer.count; z += most_outer) {
    for (std::int64_t y = 0; y < box.inner.count; y += most_inner) {
      sum_small_box<Weighted, T>(
          {box.corner + z * box.outer.stride + y * box.inner.stride, box.length,
           part_of(box.inner, y, most_inner), part_of(box.outer, z, most_outer), box.ahead},
          to);
      std::int64_t x = 0;
#if HWY_HAVE_FLOAT64
      const hn::ScalableTag<double> d;
      for (const std::int64_t lanes = hn::Lanes(d); x + lanes <= box.length; x += lanes) {
        hn::StoreU(hn::Add(hn::LoadU(d, totals + x), load_wide(d, to + x)), d, totals + x);
      }
#endif
      for (; x < box.length; ++x) totals[x] += to[x];
    }
  }
  std::copy_n(totals, box.length, to);
}

/// Adds up the rows of `box`, column by column. `to` has room for the sums and one vector more.
template <bool Weighted, class T>
HWY_INLINE void sum_box(const Box<T>& box, Accumulate<T>* to, std::vector<double>& scratch) {
  if (box.inner.count + box.outer.count > chain_across_rows) return sum_large_box<Weighted>(box, to, scratch);
  sum_small_box<Weighted>(box, to);
}

/// The same where a row is groups of values, `stride` apart. It is plain float64.
template <bool Weighted, class T>
HWY_NOINLINE void sum_strided_box(const Box<T> box, std::int64_t stride, RowRun group, Accumulate<T>* to,
                                  std::vector<double>& scratch) {
  scratch.assign(box.length, 0);
  for (std::int64_t z = 0; z < box.outer.count; ++z) {
    for (std::int64_t y = 0; y < box.inner.count; ++y) {
      const T* const row = box.corner + z * box.outer.stride + y * box.inner.stride;
      const double weight = Weighted ? box.outer.weights[z] * box.inner.weights[y] : 1;
      for (std::int64_t k = 0; k < group.count; ++k) {
        for (std::int64_t x = k, at = k * group.stride; x < box.length; x += group.count, at += stride) {
          scratch[x] += weight * static_cast<Accumulate<T>>(row[at]);
        }
      }
    }
  }
  std::ranges::copy(scratch, to);
}

}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
