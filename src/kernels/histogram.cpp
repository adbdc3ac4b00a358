#include "kernels/histogram.h"

#include <array>
#include <mutex>
#include <span>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/value_formulas.h"
#include "device/upload.h"
#include "kernels/cuda/histogram.h"
#include "kernels/dense_blocks.h"
#include "kernels/queue_for_floats.h"

#ifndef BITGAUGE_KERNELS_HISTOGRAM_ONCE
#define BITGAUGE_KERNELS_HISTOGRAM_ONCE
namespace bitgauge {
namespace {

constexpr int most_lanes = 16;

// Increments of one counter wait for each other. So neighbouring values go to different copies of a bin, and
// zeros, which are half of a Relu's output, to a counter for each lane.
constexpr int copies_shift = 1;
constexpr int copies = 1 << copies_shift;
constexpr int first_unused = 0;  // For what is not finite, and for padding.
constexpr int first_zero = first_unused + most_lanes;
constexpr int first_bin = first_zero + most_lanes;

/// One thread's counts.
struct Tally {
  explicit Tally(std::int32_t bins) : counters(first_bin + copies * bins) {}

  void add_to(std::span<std::int64_t> counts, std::int32_t bin_of_zero) {
    for (const std::uint32_t counter : pending) ++counters[counter];
    for (int k = first_zero; k < first_bin; ++k) counts[bin_of_zero] += counters[k];
    for (std::size_t bin = 0; bin < counts.size(); ++bin) {
      for (int copy = 0; copy < copies; ++copy) counts[bin] += counters[first_bin + copies * bin + copy];
    }
  }

  std::vector<std::uint32_t> counters;
  /// Counters that are still to be incremented. The delay lets that overlap with the arithmetic for later
  /// values.
  alignas(64) std::array<std::uint32_t, 64> pending{};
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

template <class T>
void tally_values(const T* values, std::int64_t count, const formulas::Bins& bins, Tally& tally) {
  const hn::CappedTag<float, most_lanes> d;
  const hn::RebindToSigned<decltype(d)> di;
  const hn::RebindToUnsigned<decltype(d)> du;
  const std::int64_t lanes = hn::Lanes(d);
  const auto shrink = hn::Set(d, bins.shrink);
  const auto start = hn::Set(d, bins.start);
  const auto width = hn::Set(d, bins.width);
  const auto bin_count = hn::Set(d, bins.count);
  const auto last_bin = hn::Set(d, bins.count - 1);
  const auto copy = hn::Add(hn::And(hn::Iota(di, 0), hn::Set(di, copies - 1)), hn::Set(di, first_bin));
  const auto unused = hn::Iota(di, first_unused);
  const auto zero = hn::Iota(di, first_zero);
  std::uint32_t* const counters = tally.counters.data();

  const auto step = [&](std::size_t index, auto x, auto counted) HWY_ATTR __attribute__((always_inline)) {
    std::uint32_t* const slot = &tally.pending[index % tally.pending.size()];
    HWY_UNROLL(16)
    for (std::int64_t lane = 0; lane < lanes; ++lane) ++counters[slot[lane]];

    const auto place = hn::Div(hn::Mul(hn::Sub(hn::Mul(x, shrink), start), bin_count), width);
    const auto bin = hn::ConvertInRangeTo(di, hn::Min(hn::Max(place, hn::Zero(d)), last_bin));
    auto counter = hn::Add(hn::ShiftLeft<copies_shift>(bin), copy);
    counter = hn::IfThenElse(hn::RebindMask(di, hn::Eq(x, hn::Zero(d))), zero, counter);
    counter = hn::IfThenElse(hn::RebindMask(di, counted), counter, unused);
    hn::Store(hn::BitCast(du, counter), du, slot);
  };
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    const auto x = load_wide(d, values + index);
    step(index, x, hn::IsFinite(x));
  }
  if (index < count) {
    const auto x = load_wide(d, values + index, count - index);
    step(index, x, hn::And(hn::IsFinite(x), hn::FirstN(d, count - index)));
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
  constexpr std::int64_t block_size = 512;
  std::array<float, block_size> narrow;
  for (std::int64_t first = 0; first < count; first += block_size) {
    const std::int64_t length = std::min(block_size, count - first);
    std::transform(values + first, values + first + length, narrow.begin(), formulas::to_float32<double>);
    tally_dense(narrow.data(), length, bins, tally);
  }
}

}  // namespace

std::vector<std::int64_t> kernels::count_into_bins(const TensorView& tensor, formulas::Interval range,
                                                   std::int32_t bins, const Executor& executor) {
  std::vector<std::int64_t> counts(bins);
  if (const auto queue = queue_for_floats(tensor, executor, "histogram")) {
    const auto ends = device::upload<formulas::Interval>(*queue, {&range, 1});
    const auto counted = queue->allocate<std::int64_t>(bins);
    count_into_bins(*queue, tensor, ends.get(), {counted.get(), counts.size()});
    queue->download(std::span(counts), counted.get());
    return counts;
  }
  const StridedLoop loop(tensor);
  const formulas::Bins formula(range, bins);
  // Each part clears and sums counters of its own, and is small enough for their 32 bits.
  const std::int64_t grain = std::max(1 << 14, 2 * copies * bins);
  const std::int64_t parts = part_count(executor, loop.size(), grain) * ((loop.size() >> 31) + 1);

  std::mutex counts_mutex;
  dispatch_float(tensor.dtype, "histogram", [&]<class T>(std::type_identity<T>) {
    parallel_parts(executor, loop.size(), parts, [&](auto, auto begin, auto end) {
      Tally tally(bins);
      for_each_dense_block(loop, tensor.as<T>(), begin, end, [&](const T* values, std::int64_t count) {
        tally_dense(values, count, formula, tally);
      });
      const std::scoped_lock lock(counts_mutex);
      tally.add_to(counts, formula.of(0));
    });
  });
  return counts;
}

}  // namespace bitgauge
#endif
