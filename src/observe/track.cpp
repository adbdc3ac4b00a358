#include "observe/track.h"

#include "core/fail.h"
#include "observe/checks.h"
#include "observe/cuda/updates.h"

namespace bitgauge::observe {

void track(const Tracker& tracker, const TensorView& batch, std::optional<std::int64_t> axis,
           const Executor& executor) {
  const Device where = batch.device;
  const auto queue = device::Queue::find(where, executor, "observe");
  if (!queue) fail<TypeError>("track: needs a tensor on a GPU");
  const RunningRange& range = tracker.range;
  range.require_on(where);
  check(tracker.rule.levels);
  if (tracker.averaging_constant) check_share(*tracker.averaging_constant, "averaging_constant");
  const bool has_values = batch.size() > 0;
  if (has_values) range.require_channels(channel_count(batch, axis, "observe"));
  const std::int64_t channels = range.channels();
  if (channels == 0) return;

  const kernels::Switch observing = switch_of(tracker.observing, "observer_enabled", where);
  const kernels::Switch quantizing = switch_of(tracker.quantizing, "fake_quant_enabled", where);
  const MutableTensorView& zero_point = tracker.zero_point;
  const DType type =
      tracker.rule.scheme == Scheme::float_zero_point ? DType::float32 : zero_point_type(zero_point.dtype);
  require_buffer(zero_point, type, "zero_point", channels, where);
  const cuda::Refresh refresh{tracker.rule,
                              elements<float>(tracker.eps, "eps", 1, where).data(),
                              elements<float>(tracker.scale, "scale", channels, where).data(),
                              zero_point.data,
                              type,
                              is_fused(tracker.rule.scheme) ? quantizing : observing};
  const kernels::PartialExtremes found =
      has_values ? kernels::scan_parts(*queue, batch, resolve_axis(batch, axis, "observe"), observing)
                 : kernels::PartialExtremes{channels};
  cuda::update(*queue, range, found, tracker.averaging_constant, refresh);
}

}  // namespace bitgauge::observe
