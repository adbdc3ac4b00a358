// A fake quantizer's observation and its new parameters, decided by switches that are on the device.
#pragma once

#include <cstdint>
#include <optional>

#include "observe/qparams.h"
#include "observe/running_range.h"

namespace bitgauge::observe {

/// A fake quantizer's buffers.
struct Tracker {
  RunningRange range;
  std::optional<double> averaging_constant;
  /// Its `eps` is not used.
  QParamsRule rule;
  TensorView eps;
  MutableTensorView scale;
  MutableTensorView zero_point;
  /// A switch that is absent is on.
  std::optional<TensorView> observing;
  std::optional<TensorView> quantizing;
};

/// `observe_min_max` while `observing` is on, and then `write_qparams`. The fused schemes write while
/// `quantizing` is on, and the others while `observing` is. It needs a CUDA stream, and does not wait for it.
void track(const Tracker& tracker, const TensorView& batch, std::optional<std::int64_t> axis,
           const Executor& executor);

}  // namespace bitgauge::observe
