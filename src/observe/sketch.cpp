#include "observe/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "kernels/cuda/sketch.h"

namespace bitgauge::observe {
namespace {

/// Far beyond any real count, and low enough that adding two sketches cannot overflow.
constexpr std::int64_t count_limit = std::int64_t{1} << 61;

/// Orders keys as their values are ordered, with zero at 0.
int rank_of(std::uint32_t key) {
  const int magnitude = static_cast<int>(key & 0xFFFFU) + 1;
  return key > 0xFFFFU ? -magnitude : magnitude;
}

}  // namespace

Sketch::Sketch(kernels::SketchCounts counts) : counts_(std::move(counts)) {
  std::int64_t total = 0;
  const auto add = [&](std::int64_t count) {
    if (count < 0 || count > count_limit - total) fail<ValueError>("sketch: {} is not a valid count", count);
    total += count;
  };
  int lowest = std::numeric_limits<int>::max();
  int highest = std::numeric_limits<int>::min();
  const auto include = [&](std::int64_t count, int rank) {
    add(count);
    if (count == 0) return;
    lowest = std::min(lowest, rank);
    highest = std::max(highest, rank);
  };

  std::erase_if(counts_.octaves,
                [](const auto& entry) { return entry.second == kernels::SketchCounts::Octave{}; });
  include(counts_.zeros, 0);
  for (const auto& [octave, bins] : counts_.octaves) {
    if (octave < 0 || octave >= kernels::sketch_octaves || octave % 256 == 255) {
      fail<ValueError>("sketch: there is no octave {}", octave);
    }
    for (int bin = 0; bin < kernels::sketch_bins_per_octave; ++bin) {
      include(bins[bin], rank_of(octave * kernels::sketch_bins_per_octave + bin));
    }
  }
  const auto rank = [](float value) { return value == 0 ? 0 : rank_of(kernels::sketch_key(value)); };
  const bool consistent =
      total == 0 ? counts_.min == INFINITY && counts_.max == -INFINITY
                 : counts_.min <= counts_.max && rank(counts_.min) == lowest && rank(counts_.max) == highest;
  if (!consistent)
    fail<ValueError>("sketch: the extremes {} and {} do not match the counts", counts_.min, counts_.max);
  add(counts_.non_finite);
}

void Sketch::observe(const TensorView& values, const Executor& executor) {
  kernels::count_into_sketch(values, counts_, executor);
}

void Sketch::merge(const Sketch& other) {
  if (finite() + counts_.non_finite + other.finite() + other.counts_.non_finite > count_limit) {
    fail<ValueError>("sketch: together these hold more than 2^61 values");
  }
  for (const auto& [octave, bins] : other.counts_.octaves) {
    auto& ours = counts_.octaves[octave];
    std::ranges::transform(ours, bins, ours.begin(), std::plus());
  }
  counts_.zeros += other.counts_.zeros;
  counts_.non_finite += other.counts_.non_finite;
  counts_.min = std::min(counts_.min, other.counts_.min);
  counts_.max = std::max(counts_.max, other.counts_.max);
}

Sketch Sketch::with_counters(std::span<const std::int64_t> counters) const {
  Sketch total = *this;
  kernels::add_counters(counters, total.counts_);
  return total;
}

Sketch Sketch::raised_to(float floor) const {
  Sketch result = *this;
  if (counts_.min >= floor) return result;
  auto& [octaves, zeros, non_finite, min, max] = result.counts_;
  const auto key = static_cast<int>(kernels::sketch_key(floor));
  const int last_octave = key / kernels::sketch_bins_per_octave;
  const int last_bin = key % kernels::sketch_bins_per_octave;
  // Lower values have greater keys.
  std::int64_t raised = 0;
  for (auto each = octaves.lower_bound(last_octave); each != octaves.end(); ++each) {
    for (std::int64_t& count : std::span(each->second).subspan(each->first == last_octave ? last_bin : 0))
      raised += std::exchange(count, 0);
  }
  octaves.erase(octaves.upper_bound(last_octave), octaves.end());
  octaves[last_octave][last_bin] = raised;
  min = floor;
  max = std::max(max, floor);
  return result;
}

std::int64_t Sketch::finite() const {
  std::int64_t total = counts_.zeros;
  for (const auto& entry : counts_.octaves)
    total = std::accumulate(entry.second.begin(), entry.second.end(), total);
  return total;
}

}  // namespace bitgauge::observe
