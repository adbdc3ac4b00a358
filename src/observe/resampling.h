// How a linear histogram's counts move to the bins of a wider range. The CPU and the GPU both use this.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/value_formulas.h"

namespace bitgauge::observe {

/// Cuts each old bin into `parts`, and gives each part to the new bin that holds its midpoint. What lies
/// below each new edge comes from a cumulative sum, so time and memory depend on the number of bins alone.
struct Resampling {
  formulas::Interval from;
  formulas::Interval to;
  std::int64_t bins;
  std::int64_t parts;

  BITGAUGE_HOST_DEVICE bool is_needed() const {
    return from.observed() && (to.min != from.min || to.max != from.max);
  }

  /// Writes the `bins + 1` sums of the counts below each old edge. They are added in order, since no other
  /// order gives the same bits.
  BITGAUGE_HOST_DEVICE void accumulate(const double* counts, double* below) const {
    constexpr int batch = 16;
    double sum = below[0] = 0;
    for (std::int64_t first = 0; first < bins; first += batch) {
      // A GPU would otherwise wait for each load in turn.
      double loaded[batch];
      for (int k = 0; k < batch; ++k) loaded[k] = counts[std::min(first + k, bins - 1)];
      for (int k = 0; k < batch; ++k) {
        if (first + k < bins) below[first + k + 1] = sum += loaded[k];
      }
    }
  }

  /// What lies below the lower edge of a new bin. The bin's count is the next one's less its own.
  BITGAUGE_HOST_DEVICE double below_edge(std::int64_t bin, const double* below) const {
    if (bin == 0 || bin == bins) return below[bin];
    if (from.min == from.max) {
      return bin > formulas::Bins(to, static_cast<std::int32_t>(bins)).of(from.min) ? below[bins] : 0;
    }
    const auto all_parts = static_cast<double>(bins * parts);
    const double part_width = (double{from.max} - from.min) / all_parts;
    const double bin_width = (double{to.max} - to.min) / static_cast<double>(bins);
    const double edge = (double{to.min} - from.min + bin_width * static_cast<double>(bin)) / part_width;
    const auto taken = static_cast<std::int64_t>(std::clamp(std::ceil(edge - 0.5), 0.0, all_parts));
    const std::int64_t old_bin = taken / parts;
    const double share = static_cast<double>(taken % parts) / static_cast<double>(parts);
    return old_bin == bins ? below[bins] : std::lerp(below[old_bin], below[old_bin + 1], share);
  }
};

}  // namespace bitgauge::observe
