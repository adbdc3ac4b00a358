#include "observe/linear_histogram.h"

#include <utility>

#include "core/fail.h"
#include "kernels/histogram.h"
#include "kernels/queue_for_floats.h"
#include "observe/checks.h"
#include "observe/cuda/updates.h"
#include "observe/resampling.h"

namespace bitgauge::observe {
namespace {

void resample(std::span<double> counts, const Resampling& resampling) {
  std::vector<double> below(counts.size() + 1);
  resampling.accumulate(counts.data(), below.data());
  double given = 0;
  for (std::int64_t bin = 0; bin < resampling.bins; ++bin) {
    const double sum = resampling.below_edge(bin + 1, below.data());
    counts[bin] = sum - std::exchange(given, sum);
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
    : range(range),
      counts(elements<double>(counts, "histogram", {}, range.device)),
      upsample_rate(upsample_rate) {
  range.require_channels(1);
  check_histogram(counts.size(), upsample_rate);
}

std::vector<std::int64_t> count(const LinearHistogram& state, const TensorView& batch,
                                const kernels::Extremes& extremes, const Executor& executor) {
  state.range.require_on({});
  if (extremes.empty()) return std::vector<std::int64_t>(state.counts.size());
  const formulas::Interval range = formulas::join(state.range[0], interval_of(extremes));
  return kernels::count_into_bins(batch, range, std::ssize(state.counts), executor);
}

void update(const LinearHistogram& state, const kernels::Extremes& extremes,
            std::span<const std::int64_t> counts) {
  update_with(state.range, {&extremes, 1}, [&](formulas::Interval before, formulas::Interval batch) {
    const Resampling resampling{before, formulas::join(before, batch), std::ssize(state.counts),
                                state.upsample_rate};
    if (!before.observed()) std::ranges::fill(state.counts, 0);
    if (resampling.is_needed()) resample(state.counts, resampling);
    std::ranges::transform(state.counts, counts, state.counts.begin(), std::plus());
    return resampling.to;
  });
}

void observe_histogram(const LinearHistogram& state, const TensorView& batch, const Executor& executor) {
  if (batch.size() == 0) return;
  const auto queue = kernels::queue_for_floats(batch, executor, "observe");
  state.range.require_on(batch.device);
  if (queue) return cuda::observe_histogram(*queue, state, batch);
  const kernels::Extremes extremes = kernels::find_extremes(batch, executor);
  update(state, extremes, count(state, batch, extremes, executor));
}

}  // namespace bitgauge::observe
