#include "observe/linear_histogram.h"

#include <numeric>

#include "core/fail.h"
#include "core/value_formulas.h"
#include "kernels/histogram.h"
#include "observe/checks.h"

namespace bitgauge::observe {
namespace {

// Cuts each old bin into `parts`, and gives each part to the new bin that holds its midpoint. What lies below
// each new edge comes from a cumulative sum, so time and memory depend on the number of bins alone.
void resample(std::span<double> counts, formulas::Interval from, formulas::Interval to, std::int64_t parts) {
  const std::int64_t bins = std::ssize(counts);
  std::vector<double> below(bins + 1);
  std::partial_sum(counts.begin(), counts.end(), below.begin() + 1);
  std::ranges::fill(counts, 0);
  if (from.min == from.max) {
    counts[formulas::Bins(to, bins).of(from.min)] = below.back();
    return;
  }
  const auto all_parts = static_cast<double>(bins * parts);
  const double part_width = (double{from.max} - from.min) / all_parts;
  const double bin_width = (double{to.max} - to.min) / static_cast<double>(bins);
  double given = 0;
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    const double edge = (double{to.min} - from.min + bin_width * static_cast<double>(bin + 1)) / part_width;
    const auto taken = static_cast<std::int64_t>(std::clamp(std::ceil(edge - 0.5), 0.0, all_parts));
    const std::int64_t old_bin = taken / parts;
    const double share = static_cast<double>(taken % parts) / static_cast<double>(parts);
    const double sum = old_bin == bins || bin == bins - 1
                           ? below.back()
                           : std::lerp(below[old_bin], below[old_bin + 1], share);
    counts[bin] = sum - given;
    given = sum;
  }
}

}  // namespace

void check_histogram(std::int64_t bins, std::int64_t upsample_rate) {
  for (const auto& [name, value] : {std::pair{"bins", bins}, {"upsample_rate", upsample_rate}}) {
    if (value < 1 || value > kernels::max_bins) {
      fail<ValueError>("{} must be from 1 to {}, but is {}", name, kernels::max_bins, value);
    }
  }
}

LinearHistogram::LinearHistogram(const RunningRange& range, const MutableTensorView& counts,
                                 std::int64_t upsample_rate)
    : range(range), counts(elements<double>(counts, "histogram")), upsample_rate(upsample_rate) {
  range.require_channels(1);
  check_histogram(counts.size(), upsample_rate);
}

std::vector<std::int64_t> count(const LinearHistogram& state, const TensorView& batch,
                                const kernels::Extremes& extremes, const Executor& executor) {
  if (extremes.empty()) return std::vector<std::int64_t>(state.counts.size());
  const formulas::Interval range = formulas::join(state.range[0], interval_of(extremes));
  return kernels::count_into_bins(batch, range, std::ssize(state.counts), executor);
}

void update(const LinearHistogram& state, const kernels::Extremes& extremes,
            std::span<const std::int64_t> counts) {
  update_with(state.range, {&extremes, 1}, [&](formulas::Interval before, formulas::Interval batch) {
    const formulas::Interval after = formulas::join(before, batch);
    if (!before.observed()) {
      std::ranges::fill(state.counts, 0);
    } else if (after.min != before.min || after.max != before.max) {
      resample(state.counts, before, after, state.upsample_rate);
    }
    std::ranges::transform(state.counts, counts, state.counts.begin(), std::plus());
    return after;
  });
}

void observe_histogram(const LinearHistogram& state, const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const kernels::Extremes extremes = kernels::find_extremes(batch, executor);
  update(state, extremes, count(state, batch, extremes, executor));
}

}  // namespace bitgauge::observe
