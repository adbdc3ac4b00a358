// The range that an observer has seen, for the whole tensor or for each channel.
//
// State lives in the caller's tensors, so that PyTorch can save, move and broadcast it. An observation is two
// steps, `measure` and `update`, and the statistics of several processes can be merged between them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/range_formulas.h"
#include "kernels/extremes.h"

namespace bitgauge::observe {

/// A channel that has seen no finite value runs from +inf to -inf.
struct RunningRange {
  /// Checks that `min` and `max` are float32 of one length, and `non_finite` a single int64 beside them.
  RunningRange(const MutableTensorView& min, const MutableTensorView& max,
               const MutableTensorView& non_finite);

  std::int64_t channels() const { return std::ssize(min); }
  BITGAUGE_HOST_DEVICE formulas::Interval operator[](std::int64_t channel) const {
    return {min[channel], max[channel]};
  }
  BITGAUGE_HOST_DEVICE void set(std::int64_t channel, formulas::Interval range) const {
    min[channel] = range.min;
    max[channel] = range.max;
  }
  /// Throws ValueError unless the state has this many channels.
  void require_channels(std::int64_t count) const;
  /// Throws TypeError unless the state is where the input is.
  void require_on(Device input) const;

  Device device;
  std::span<float> min;
  std::span<float> max;
  std::int64_t& non_finite;
};

/// The extremes of one batch: an entry for each channel, or a single one without an axis.
std::vector<kernels::Extremes> measure(const TensorView& batch, std::optional<std::int64_t> axis,
                                       const Executor& executor);

/// Extremes that are not empty, rounded to float32.
BITGAUGE_HOST_DEVICE inline formulas::Interval interval_of(const kernels::Extremes& extremes) {
  return {formulas::saturate(extremes.min), formulas::saturate(extremes.max)};
}

/// Takes in a batch, on the CPU: each channel that has a finite value becomes `combine(running, batch)`.
template <class Combine>
void update_with(const RunningRange& state, std::span<const kernels::Extremes> batch,
                 const Combine& combine) {
  state.require_on({});
  state.require_channels(std::ssize(batch));
  for (std::int64_t channel = 0; channel < state.channels(); ++channel) {
    state.non_finite += batch[channel].non_finite;
    if (!batch[channel].empty()) state.set(channel, combine(state[channel], interval_of(batch[channel])));
  }
}

/// Widens the range to hold the batch, or with an `averaging_constant` moves it that share of the way there.
/// The batch is on the host. If the state is on a GPU, the work is only queued.
void update(const RunningRange& state, std::span<const kernels::Extremes> batch,
            std::optional<double> averaging_constant, const Executor& executor = serial_executor());

/// Both steps, which on a GPU are only queued. An empty batch changes nothing.
void observe_min_max(const RunningRange& state, const TensorView& batch, std::optional<std::int64_t> axis,
                     std::optional<double> averaging_constant, const Executor& executor);

}  // namespace bitgauge::observe
