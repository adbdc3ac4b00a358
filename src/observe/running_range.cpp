#include "observe/running_range.h"

#include "core/fail.h"
#include "device/upload.h"
#include "observe/checks.h"
#include "observe/cuda/updates.h"

namespace bitgauge::observe {

RunningRange::RunningRange(const MutableTensorView& min, const MutableTensorView& max,
                           const MutableTensorView& non_finite)
    : device(min.device),
      min(elements<float>(min, "min_val", {}, device)),
      max(elements<float>(max, "max_val", min.size(), device)),
      non_finite(elements<std::int64_t>(non_finite, "non_finite", 1, device).front()) {}

void RunningRange::require_on(Device input) const { device::require_same(device, input, "the observer"); }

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

void update(const RunningRange& state, std::span<const kernels::Extremes> batch,
            std::optional<double> averaging_constant, const Executor& executor) {
  if (averaging_constant) check_share(*averaging_constant, "averaging_constant");
  if (const auto queue = device::Queue::find(state.device, executor, "observe")) {
    state.require_channels(std::ssize(batch));
    return cuda::update(*queue, state, {state.channels(), 1, device::upload(*queue, batch)},
                        averaging_constant, std::nullopt);
  }
  if (!averaging_constant) return update_with(state, batch, formulas::join);
  update_with(state, batch, [share = static_cast<float>(*averaging_constant)](auto running, auto range) {
    return formulas::move_towards(running, range, share);
  });
}

void observe_min_max(const RunningRange& state, const TensorView& batch, std::optional<std::int64_t> axis,
                     std::optional<double> averaging_constant, const Executor& executor) {
  if (batch.size() == 0) return;
  const auto queue = device::Queue::find(batch.device, executor, "observe");
  state.require_on(batch.device);
  if (!queue) return update(state, measure(batch, axis, executor), averaging_constant);
  state.require_channels(channel_count(batch, axis, "observe"));
  if (averaging_constant) check_share(*averaging_constant, "averaging_constant");
  cuda::update(*queue, state, kernels::scan_parts(*queue, batch, resolve_axis(batch, axis, "observe")),
               averaging_constant, std::nullopt);
}

}  // namespace bitgauge::observe
