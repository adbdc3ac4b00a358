#include <cmath>

#include "kernels/cuda/histogram.h"
#include "kernels/cuda/merge_parts.h"
#include "observe/cuda/updates.h"
#include "observe/resampling.h"

namespace bitgauge::observe::cuda {
namespace {

using formulas::Interval;
using kernels::Extremes;

/// One channel's share of `update_with`. Channels run at once, and share the count.
template <class Combine>
BITGAUGE_HOST_DEVICE void take(const RunningRange& state, std::int64_t channel, const Extremes& batch,
                               const Combine& combine) {
  if (batch.non_finite > 0) device::atomic_add(&state.non_finite, batch.non_finite);
  if (!batch.empty()) state.set(channel, combine(state[channel], interval_of(batch)));
}

struct UpdateRange {
  RunningRange state;
  std::optional<float> share;
  std::optional<Refresh> refresh;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t channel, const Extremes& batch) const {
    take(state, channel, batch, [&](Interval running, Interval range) {
      return share ? formulas::move_towards(running, range, *share) : formulas::join(running, range);
    });
    if (!refresh || !refresh->enabled.on()) return;
    QParamsRule rule = refresh->rule;
    rule.eps = *refresh->eps;
    rule.smallest_fused_scale = 0;  // PyTorch's CUDA kernel has no floor.
    const Interval range = state[channel];
    const formulas::Parameters chosen =
        is_reversed(range) ? formulas::Parameters{NAN, 0} : apply_rule(range, rule);
    refresh->scales[channel] = chosen.scale;
    if (refresh->zero_point_type == DType::float32) {
      static_cast<float*>(refresh->zero_points)[channel] = static_cast<float>(chosen.zero_point);
    } else if (refresh->zero_point_type == DType::int32) {
      static_cast<std::int32_t*>(refresh->zero_points)[channel] =
          static_cast<std::int32_t>(chosen.zero_point);
    } else {
      static_cast<std::int64_t*>(refresh->zero_points)[channel] =
          static_cast<std::int64_t>(chosen.zero_point);
    }
  }
};

/// What the launches of one histogram update hand on to each other.
struct Plan {
  Extremes batch;
  Resampling resampling;
};

struct MakePlan {
  LinearHistogram state;
  Plan* plan;
  double* below;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t, const Extremes& batch) const {
    const Interval before = state.range[0];
    const Resampling resampling{before, batch.empty() ? before : formulas::join(before, interval_of(batch)),
                                std::ssize(state.counts), state.upsample_rate};
    *plan = {batch, resampling};
    if (resampling.is_needed()) resampling.accumulate(state.counts.data(), below);
  }
};

/// The only launch that changes the state. It takes the old range from the plan, so one thread may set the
/// new.
struct AddCounts {
  LinearHistogram state;
  const Plan* plan;
  const double* below;
  const std::int64_t* counts;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    if (thread == 0) take(state.range, 0, plan->batch, formulas::join);
    if (plan->batch.empty()) return;
    const Resampling resampling = plan->resampling;
    for (std::int64_t bin = thread; bin < resampling.bins; bin += threads) {
      const double before = resampling.is_needed()
                                ? resampling.below_edge(bin + 1, below) - resampling.below_edge(bin, below)
                            : resampling.from.observed() ? state.counts[bin]
                                                         : 0;
      state.counts[bin] = before + static_cast<double>(counts[bin]);
    }
  }
};

struct OneFlowOutput {
  oneflow::Format format;
  float* scales;
  float* zero_points;

  BITGAUGE_HOST_DEVICE void write(std::int64_t channel, Interval range, bool half_away) const {
    const auto chosen = formulas::oneflow::parameters(range, format.mode, format.bits, half_away);
    scales[channel] = chosen.scale;
    zero_points[channel] = static_cast<float>(chosen.zero_point);
  }
};

struct UpdateMoving {
  RunningRange state;
  float momentum;
  OneFlowOutput output;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t channel, const Extremes& batch) const {
    take(state, channel, batch, [&](Interval running, Interval range) {
      return formulas::oneflow::average(running, formulas::oneflow::tracked(range, output.format.mode),
                                        momentum);
    });
    output.write(channel, state[channel], true);
  }
};

struct WriteBatch {
  OneFlowOutput output;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t channel, const Extremes& batch) const {
    output.write(channel, oneflow::tracked_range(batch, output.format), false);
  }
};

struct PowersOfTwo {
  std::span<const float> exponents;
  float* powers;

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    for (std::int64_t i = thread; i < std::ssize(exponents); i += threads) {
      powers[i] = formulas::oneflow::power_of_two(exponents[i]);
    }
  }
};

}  // namespace

void update(const device::Queue& queue, const RunningRange& state, const kernels::PartialExtremes& batch,
            std::optional<double> averaging_constant, const std::optional<Refresh>& refresh) {
  kernels::merge_parts(queue, batch, UpdateRange{state, averaging_constant, refresh});
}

void observe_histogram(const device::Queue& queue, const LinearHistogram& state, const TensorView& batch) {
  const std::int64_t bins = std::ssize(state.counts);
  const auto plan = queue.allocate<Plan>(1);
  const auto below = queue.allocate<double>(bins + 1);
  const auto counts = queue.allocate<std::int64_t>(bins);
  kernels::merge_parts(queue, kernels::scan_parts(queue, batch, std::nullopt),
                       MakePlan{state, plan.get(), below.get()});
  kernels::count_into_bins(queue, batch, &plan->resampling.to, {counts.get(), state.counts.size()});
  device::map(queue, bins, AddCounts{state, plan.get(), below.get(), counts.get()});
}

void update_moving(const device::Queue& queue, const RunningRange& state,
                   const kernels::PartialExtremes& batch, oneflow::Format format, float momentum,
                   float* scale, float* zero_point) {
  kernels::merge_parts(queue, batch, UpdateMoving{state, momentum, {format, scale, zero_point}});
}

void write_batch_qparams(const device::Queue& queue, const kernels::PartialExtremes& batch,
                         oneflow::Format format, float* scales, float* zero_points) {
  kernels::merge_parts(queue, batch, WriteBatch{{format, scales, zero_points}});
}

device::Buffer<float> powers_of_two(const device::Queue& queue, std::span<const float> exponents) {
  auto powers = queue.allocate<float>(std::ssize(exponents));
  device::map(queue, std::ssize(exponents), PowersOfTwo{exponents, powers.get()});
  return powers;
}

}  // namespace bitgauge::observe::cuda
