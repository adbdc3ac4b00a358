// PyTorch's histogram: equal bins over the range so far, resampled whenever that range grows.
//
// An observation has three steps, and the statistics of several processes can be merged after each of the
// first two: `measure` the batch, `count` it over the range that results, and `update` the state.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "observe/running_range.h"

namespace bitgauge::observe {

/// Throws ValueError unless there are 1 to 2^20 bins, each cut into 1 to 2^20 parts when it is resampled.
void check_histogram(std::int64_t bins, std::int64_t upsample_rate);

struct LinearHistogram {
  /// Checks that `counts` is float64, which is exact up to 2^53 and takes the fractions of resampling.
  LinearHistogram(const RunningRange& range, const MutableTensorView& counts, std::int64_t upsample_rate);

  RunningRange range;
  std::span<double> counts;
  std::int64_t upsample_rate;
};

/// The batch in the bins that the state will have once it has taken in `extremes`. For this and
/// `update` the state is on the CPU, wherever the batch is.
std::vector<std::int64_t> count(const LinearHistogram& state, const TensorView& batch,
                                const kernels::Extremes& extremes, const Executor& executor);

void update(const LinearHistogram& state, const kernels::Extremes& extremes,
            std::span<const std::int64_t> counts);

/// All three steps, which on a GPU are only queued. An empty batch changes nothing.
void observe_histogram(const LinearHistogram& state, const TensorView& batch, const Executor& executor);

}  // namespace bitgauge::observe
