// All 2^17 counters do not fit shared memory. So each block looks at a sample of the tensor, and keeps there
// the first 40 octaves that it meets, which are the busy ones. It counts any other in device memory.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/value_formulas.h"
#include "device/skeletons.h"
#include "kernels/cuda/sketch.h"
#include "kernels/cuda/values.h"

namespace bitgauge::kernels {
namespace {

constexpr int bins = sketch_bins_per_octave;
constexpr int keys = sketch_octaves * bins;
constexpr int slots = 40;

/// What follows the counters of the keys, in device memory and in shared memory alike.
enum Extra : std::uint8_t { zero_count, greatest, least_negated };

/// Where things are in shared memory, after the counters of the slots.
constexpr int first_extra = slots * bins;
constexpr int slots_taken = first_extra + 3;
constexpr int octave_of_slot = slots_taken + 1;
constexpr int times_sampled = octave_of_slot + slots;
/// One more than an octave's slot, or 0 if it has none.
constexpr int slot_of_octave = times_sampled + sketch_octaves;
constexpr int shared_words = slot_of_octave + sketch_octaves;

/// Orders finite floats as integers above 0, so that a cleared counter means that there was none.
BITGAUGE_HOST_DEVICE std::uint32_t ordered(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

float from_ordered(std::int64_t counter) {
  const auto bits = static_cast<std::uint32_t>(counter);
  return bits == 0 ? -INFINITY : std::bit_cast<float>(bits >> 31 != 0 ? bits ^ 1U << 31 : ~bits);
}

template <class T>
struct CountKeys {
  static constexpr bool prepares = true;
  Values<T> values;
  std::int64_t* counters;

  BITGAUGE_HOST_DEVICE void prepare(std::int64_t thread, std::int64_t, std::uint32_t* shared) const {
    float sample[loads_at_once];
    BITGAUGE_UNROLL
    for (int k = 0; k < loads_at_once; ++k) {
      // A warp reads neighbours, from places that a multiplicative hash spreads over the tensor.
      const auto place = static_cast<std::uint64_t>(thread / 32 * loads_at_once + k) * 0x9E3779B97F4A7C15U;
      const std::int64_t position = (static_cast<std::int64_t>(place >> 8) + thread % 32) % values.walk.size;
      sample[k] = formulas::to_float32(device::widen(values.data[values.walk[position][0]]));
    }
    BITGAUGE_UNROLL
    for (int k = 0; k < loads_at_once; ++k) {
      const std::uint32_t octave = sketch_key(sample[k]) / bins;
      // Only the first thread to meet an octave goes on, so each word below has one writer.
      if (sample[k] == 0 || device::atomic_add(&shared[times_sampled + octave], 1) != 0) continue;
      const std::uint32_t slot = device::atomic_add(&shared[slots_taken], 1);
      if (slot >= slots) continue;
      shared[octave_of_slot + slot] = octave;
      shared[slot_of_octave + octave] = slot + 1;
    }
  }

  BITGAUGE_HOST_DEVICE void count(std::int64_t thread, std::int64_t threads, std::uint32_t* shared) const {
    float min = INFINITY;
    float max = -INFINITY;
    // Increments of one counter wait for each other, and half of a Relu's output is zero.
    std::uint32_t zeros = 0;
    values.for_each(0, thread, threads, [&](T stored) {
      const float value = formulas::to_float32(device::widen(stored));
      if (std::isfinite(value)) {
        min = std::fmin(min, value);
        max = std::fmax(max, value);
      }
      const std::uint32_t key = sketch_key(value);
      if (value == 0) {
        ++zeros;
      } else if (const std::uint32_t slot = shared[slot_of_octave + key / bins]; slot != 0) {
        device::atomic_add(&shared[(slot - 1) * bins + key % bins], 1);
      } else {
        device::atomic_add(&counters[key], 1);
      }
    });
    if (min > max) return;
    device::atomic_add(&shared[first_extra + zero_count], zeros);
    device::atomic_max(&shared[first_extra + greatest], ordered(max));
    device::atomic_max(&shared[first_extra + least_negated], ordered(-min));
  }

  BITGAUGE_HOST_DEVICE void flush(int word, const std::uint32_t* shared) const {
    if (word < first_extra) {
      device::atomic_add(&counters[shared[octave_of_slot + word / bins] * bins + word % bins], shared[word]);
    } else if (word == first_extra + zero_count) {
      device::atomic_add(&counters[keys + zero_count], shared[word]);
    } else if (word < slots_taken) {
      device::atomic_max(&counters[keys + word - first_extra], shared[word]);
    }
  }
};

}  // namespace

void count_into_sketch(const device::Queue& queue, const TensorView& input, std::int64_t* counters) {
  device::with_float_type(input.dtype, [&]<class T>(std::type_identity<T>) {
    device::histogram(queue, input.size(), shared_words, CountKeys<T>{Values<T>(input), counters});
  });
}

void add_counters(std::span<const std::int64_t> counters, SketchCounts& counts) {
  for (int octave = 0; octave < sketch_octaves; ++octave) {
    const auto from = counters.subspan(octave * bins, bins);
    const std::int64_t total = std::accumulate(from.begin(), from.end(), std::int64_t{0});
    if (octave % 256 == 255) {
      counts.non_finite += total;
    } else if (total > 0) {
      SketchCounts::Octave& to = counts.octaves[octave];
      for (int bin = 0; bin < bins; ++bin) to[bin] += from[bin];
    }
  }
  counts.zeros += counters[keys + zero_count];
  // Adding zero turns -0 into +0.
  counts.min = std::min(counts.min, -from_ordered(counters[keys + least_negated]) + 0.0F);
  counts.max = std::max(counts.max, from_ordered(counters[keys + greatest]) + 0.0F);
}

}  // namespace bitgauge::kernels
