#include "observe/running_range.h"

#include "core/fail.h"
#include "observe/checks.h"

namespace bitgauge::observe {

RunningRange::RunningRange(const MutableTensorView& min, const MutableTensorView& max,
                           const MutableTensorView& non_finite)
    : min(elements<float>(min, "min_val")),
      max(elements<float>(max, "max_val", min.size())),
      non_finite(elements<std::int64_t>(non_finite, "non_finite", 1).front()) {}

void RunningRange::require_channels(std::int64_t count) const {
  if (count != channels()) {
    fail<ValueError>("observe: the tensor has {} channels, but the observer has seen {}", count, channels());
  }
}

std::vector<kernels::Extremes> measure(const TensorView& batch, std::optional<std::int64_t> axis,
                                       const Executor& executor) {
  const std::optional<int> resolved = resolve_axis(batch, axis, "observe");
  if (resolved) return kernels::find_channel_extremes(batch, *resolved, executor);
  return {kernels::find_extremes(batch, executor)};
}

formulas::Interval interval_of(const kernels::Extremes& extremes) {
  return {formulas::saturate(extremes.min), formulas::saturate(extremes.max)};
}

void update(const RunningRange& state, std::span<const kernels::Extremes> batch,
            std::optional<double> averaging_constant) {
  if (!averaging_constant) return update_with(state, batch, formulas::join);
  check_share(*averaging_constant, "averaging_constant");
  update_with(state, batch, [share = static_cast<float>(*averaging_constant)](auto running, auto range) {
    return formulas::move_towards(running, range, share);
  });
}

void observe_min_max(const RunningRange& state, const TensorView& batch, std::optional<std::int64_t> axis,
                     std::optional<double> averaging_constant, const Executor& executor) {
  if (batch.size() > 0) update(state, measure(batch, axis, executor), averaging_constant);
}

}  // namespace bitgauge::observe
