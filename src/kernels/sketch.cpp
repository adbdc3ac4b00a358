#include "kernels/sketch.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/strided_loop.h"
#include "core/value_formulas.h"
#include "kernels/cuda/sketch.h"
#include "kernels/queue_for_floats.h"

#ifndef BITGAUGE_KERNELS_SKETCH_ONCE
#define BITGAUGE_KERNELS_SKETCH_ONCE
namespace bitgauge::kernels {
namespace {

using formulas::to_float32;

constexpr std::size_t block_size = 1024;

/// What one thread has counted since it last added its work to the result.
struct Tally {
  /// One for every key, so that counting needs no test. All are zero between uses.
  std::vector<std::uint32_t> counters = std::vector<std::uint32_t>(sketch_octaves * sketch_bins_per_octave);
  /// The smallest magnitude that is not zero, as bits.
  std::uint32_t smallest = 0;
  float min = 0;
  float max = 0;
  std::int64_t zeros = 0;
  std::int64_t counted = 0;
};

}  // namespace
}  // namespace bitgauge::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sketch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using bitgauge::HWY_NAMESPACE::load_wide;

// Vectors turn a block into a list of keys, and a scalar loop counts the list. Zeros never enter it: they are
// half of a Relu's output, and increments of one counter wait for each other.
template <class T>
void tally_run(const T* values, std::size_t count, Tally& tally) {
  const hn::CappedTag<float, 16> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const std::size_t lanes = hn::Lanes(d);
  auto low = hn::Set(d, tally.min);
  auto high = hn::Set(d, tally.max);
  auto smallest = hn::Set(du, tally.smallest - 1);  // Less one, so that zero wraps round and never wins.
  std::uint32_t* const counters = tally.counters.data();
  std::array<std::uint32_t, block_size + 16> keys;
  std::size_t listed = 0;

  const auto list = [&](auto x, auto present) HWY_ATTR {
    const auto magnitude = hn::BitCast(du, hn::Abs(x));
    const auto finite = hn::And(present, hn::IsFinite(x));
    low = hn::MaskedMinOr(low, finite, low, x);
    high = hn::MaskedMaxOr(high, finite, high, x);
    smallest = hn::Min(smallest, hn::Sub(magnitude, hn::Set(du, 1)));
    const auto key = hn::ShiftRight<sketch_key_shift>(hn::BitCast(du, x));
    listed += hn::CompressStore(key, hn::Ne(magnitude, hn::Zero(du)), du, keys.data() + listed);
  };

  for (std::size_t start = 0; start < count; start += block_size) {
    const std::size_t end = std::min(count, start + block_size);
    std::size_t i = start;
    listed = 0;
    for (; i + lanes <= end; i += lanes) list(load_wide(d, values + i), hn::SetMask(d, true));
    if (i < end) list(load_wide(d, values + i, end - i), hn::FirstN(d, end - i));
    HWY_UNROLL(8)
    for (std::size_t k = 0; k < listed; ++k) ++counters[keys[k]];
    tally.counted += listed;
    tally.zeros += end - start - listed;
  }
  tally.min = hn::ReduceMin(d, low);
  tally.max = hn::ReduceMax(d, high);
  tally.smallest = hn::ReduceMin(du, smallest) + 1;
}

void tally_values(const void* values, DType dtype, std::size_t count, Tally& tally) {
  if (dtype == DType::float16) return tally_run(static_cast<const Float16*>(values), count, tally);
  if (dtype == DType::bfloat16) return tally_run(static_cast<const BFloat16*>(values), count, tally);
  tally_run(static_cast<const float*>(values), count, tally);
}

/// Moves one octave of a tally into `counts`, and returns how many values it held.
std::int64_t drain_octave(Tally& tally, int octave, SketchCounts& counts) {
  const hn::CappedTag<std::uint32_t, 16> d;
  std::uint32_t* const from = tally.counters.data() + octave * sketch_bins_per_octave;
  auto sum = hn::Zero(d);
  for (int bin = 0; bin < sketch_bins_per_octave; bin += hn::Lanes(d))
    sum = hn::Add(sum, hn::LoadU(d, from + bin));
  const std::int64_t total = hn::ReduceSum(d, sum);
  if (total == 0) return 0;

  if (octave % 256 == 255) {
    counts.non_finite += total;
  } else {
    std::int64_t* const to = counts.octaves[octave].data();
    for (int bin = 0; bin < sketch_bins_per_octave; ++bin) to[bin] += from[bin];
  }
  std::fill_n(from, sketch_bins_per_octave, 0);
  return total;
}

}  // namespace
}  // namespace bitgauge::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::kernels {
namespace {

HWY_EXPORT(tally_values);
HWY_EXPORT(drain_octave);

/// Below this many values, clearing a tally costs more than it saves.
constexpr std::int64_t direct_limit = 256;
constexpr std::int64_t thread_grain = 16384;
/// A tally's counters have 32 bits.
constexpr std::int64_t tally_limit = std::int64_t{1} << 31;

void widen(SketchCounts& counts, float min, float max) {
  counts.min = std::min(counts.min, min + 0.0F);  // Adding zero turns -0 into +0.
  counts.max = std::max(counts.max, max + 0.0F);
}

void count_one(float value, SketchCounts& counts) {
  if (!std::isfinite(value)) {
    ++counts.non_finite;
    return;
  }
  widen(counts, value, value);
  const std::uint32_t key = sketch_key(value);
  ++(value == 0 ? counts.zeros : counts.octaves[key / sketch_bins_per_octave][key % sketch_bins_per_octave]);
}

template <class T>
void tally_part(const T* data, DType dtype, const StridedLoop& loop, std::int64_t begin, std::int64_t end,
                Tally& tally) {
  const auto tally_values = HWY_DYNAMIC_POINTER(tally_values);
  const std::int64_t stride = loop.run_stride(0);
  if (stride == 1 && dtype != DType::float64 && loop.run_length() >= 64) {
    loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
      tally_values(data + offsets[0], dtype, count, tally);
    });
    return;
  }
  std::array<float, block_size> gathered;
  std::size_t size = 0;
  const auto flush = [&] { tally_values(gathered.data(), DType::float32, std::exchange(size, 0), tally); };
  loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      gathered[size++] = to_float32(data[offsets[0] + i * stride]);
      if (size == block_size) flush();
    }
  });
  flush();
}

// Visits only the octaves between the smallest magnitude and each extreme.
void drain(Tally& tally, SketchCounts& counts) {
  const auto exponent = [](float value) {
    return static_cast<int>(sketch_key(value) / sketch_bins_per_octave % 256);
  };
  const auto drain_octave = HWY_DYNAMIC_POINTER(drain_octave);
  for (const bool negative : {false, true}) {
    const int base = negative ? 256 : 0;
    const float extreme = negative ? -tally.min : tally.max;
    if (!(extreme > 0)) continue;
    for (int octave = exponent(std::bit_cast<float>(tally.smallest)); octave <= exponent(extreme); ++octave) {
      tally.counted -= drain_octave(tally, base + octave, counts);
    }
  }
  if (tally.counted > 0) tally.counted -= drain_octave(tally, 255, counts) + drain_octave(tally, 511, counts);
  counts.zeros += tally.zeros;
  widen(counts, tally.min, tally.max);
}

Tally& fresh_tally() {
  thread_local Tally tally;
  if (tally.counted != 0) tally = {};  // An allocation failed while it was being drained.
  tally.smallest = 0;
  tally.min = std::numeric_limits<float>::infinity();
  tally.max = -tally.min;
  tally.zeros = 0;
  return tally;
}

}  // namespace

void count_into_sketch(const TensorView& input, SketchCounts& counts, const Executor& executor) {
  if (const auto queue = queue_for_floats(input, executor, "sketch")) {
    const auto counters = queue->allocate<std::int64_t>(sketch_counters);
    queue->clear(counters.get(), sketch_counters);
    count_into_sketch(*queue, input, counters.get());
    std::vector<std::int64_t> copy(sketch_counters);
    queue->download(std::span(copy), counters.get());
    return add_counters(copy, counts);
  }
  dispatch_float(input.dtype, "sketch", [&]<class T>(std::type_identity<T>) {
    const StridedLoop loop(input);
    const T* const data = input.as<T>();
    if (loop.size() < direct_limit) {
      loop.for_each_run(0, loop.size(), [&](auto offsets, std::int64_t count) {
        for (std::int64_t i = 0; i < count; ++i)
          count_one(to_float32(data[offsets[0] + i * loop.run_stride(0)]), counts);
      });
      return;
    }
    std::mutex mutex;
    const std::int64_t parts =
        std::max(part_count(executor, loop.size(), thread_grain), loop.size() / tally_limit + 1);
    parallel_parts(executor, loop.size(), parts, [&](std::int64_t, std::int64_t begin, std::int64_t end) {
      Tally& tally = fresh_tally();
      tally_part(data, input.dtype, loop, begin, end, tally);
      const std::scoped_lock lock(mutex);
      drain(tally, counts);
    });
  });
}

}  // namespace bitgauge::kernels
#endif
