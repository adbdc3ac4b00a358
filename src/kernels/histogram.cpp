#include "kernels/histogram.h"

#include <array>
#include <mutex>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/value_formulas.h"
#include "kernels/dense_blocks.h"

#ifndef BITGAUGE_KERNELS_HISTOGRAM_ONCE
#define BITGAUGE_KERNELS_HISTOGRAM_ONCE
namespace bitgauge {
namespace {

// Increments of one counter wait for each other, so neighbouring values go to different copies of a bin.
constexpr int copies_shift = 1;
constexpr int copies = 1 << copies_shift;
constexpr std::int64_t block_size = 512;
constexpr int most_lanes = 16;

/// One thread's counts. Zeros are half of a Relu's output, and are counted apart.
struct Tally {
  std::vector<std::uint32_t> counters;
  std::int64_t zeros = 0;
};

}  // namespace
}  // namespace bitgauge
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/histogram.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {
namespace {

// Vectors list the counters of a block, and a scalar loop increments them.
template <class T>
void tally_values(const T* values, std::int64_t count, const formulas::Bins& bins, Tally& tally) {
  const hn::CappedTag<float, most_lanes> d;
  const hn::RebindToSigned<decltype(d)> di;
  const std::int64_t lanes = hn::Lanes(d);
  const auto shrink = hn::Set(d, bins.shrink);
  const auto start = hn::Set(d, bins.start);
  const auto width = hn::Set(d, bins.width);
  const auto bin_count = hn::Set(d, bins.count);
  const auto last_bin = hn::Set(d, bins.count - 1);
  const auto copy = hn::And(hn::Iota(di, 0), hn::Set(di, copies - 1));
  std::uint32_t* const counters = tally.counters.data();
  std::array<std::int32_t, block_size + most_lanes> list;

  for (std::int64_t first = 0; first < count; first += block_size) {
    const std::int64_t length = std::min(block_size, count - first);
    std::int64_t listed = 0;
    auto zeros = hn::Zero(di);
    std::int64_t index = 0;
    for (; index < length; index += lanes) {
      const T* const from = values + first + index;
      const auto x = index + lanes <= length ? load_wide(d, from) : load_wide(d, from, length - index);
      const auto place = hn::Div(hn::Mul(hn::Sub(hn::Mul(x, shrink), start), bin_count), width);
      const auto bin = hn::ConvertInRangeTo(di, hn::Min(hn::Max(place, hn::Zero(d)), last_bin));
      const auto zero = hn::Eq(x, hn::Zero(d));
      const auto counted = hn::RebindMask(di, hn::AndNot(zero, hn::IsFinite(x)));
      zeros = hn::Sub(zeros, hn::VecFromMask(di, hn::RebindMask(di, zero)));
      listed +=
          hn::CompressStore(hn::Add(hn::ShiftLeft<copies_shift>(bin), copy), counted, di, &list[listed]);
    }
    // The lanes past the end were loaded as zeros.
    tally.zeros += hn::ReduceSum(di, zeros) - (index - length);
    HWY_UNROLL(8)
    for (std::int64_t k = 0; k < listed; ++k) ++counters[list[k]];
  }
}

}  // namespace
}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {
namespace {

template <class T>
void tally_dense(const T* values, std::int64_t count, const formulas::Bins& bins, Tally& tally) {
  HWY_EXPORT_T(tallies, tally_values<T>);
  HWY_DYNAMIC_DISPATCH_T(tallies)(values, count, bins, tally);
}

void tally_dense(const double* values, std::int64_t count, const formulas::Bins& bins, Tally& tally) {
  std::array<float, block_size> narrow;
  for (std::int64_t first = 0; first < count; first += block_size) {
    const std::int64_t length = std::min(block_size, count - first);
    std::transform(values + first, values + first + length, narrow.begin(),
                   [](double value) { return std::isfinite(value) ? formulas::saturate(value) : NAN; });
    tally_dense(narrow.data(), length, bins, tally);
  }
}

}  // namespace

std::vector<std::int64_t> kernels::count_into_bins(const TensorView& tensor, formulas::Interval range,
                                                   std::int32_t bins, const Executor& executor) {
  require_cpu(tensor, "histogram");
  const StridedLoop loop(tensor);
  const formulas::Bins formula(range, bins);
  // Each part clears and sums counters of its own, and is small enough for their 32 bits.
  const std::int64_t grain = std::max(1 << 14, 2 * copies * bins);
  const std::int64_t parts = part_count(executor, loop.size(), grain) * ((loop.size() >> 31) + 1);

  std::vector<std::int64_t> counts(bins);
  std::mutex counts_mutex;
  dispatch_float(tensor.dtype, "histogram", [&]<class T>(std::type_identity<T>) {
    parallel_parts(executor, loop.size(), parts, [&](auto, auto begin, auto end) {
      Tally tally{std::vector<std::uint32_t>(copies * counts.size())};
      for_each_dense_block(loop, tensor.as<T>(), begin, end, [&](const T* values, std::int64_t count) {
        tally_dense(values, count, formula, tally);
      });
      const std::scoped_lock lock(counts_mutex);
      for (std::size_t k = 0; k < tally.counters.size(); ++k) counts[k / copies] += tally.counters[k];
      counts[formula.of(0)] += tally.zeros;
    });
  });
  return counts;
}

}  // namespace bitgauge
#endif
