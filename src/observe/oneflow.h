// OneFlow's observers and fake quantization. Scales and zero points are float32 tensors.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/oneflow_formulas.h"
#include "observe/running_range.h"

namespace bitgauge::observe::oneflow {

struct Format {
  /// From OneFlow's arguments. Throws ValueError for one that it does not have.
  Format(std::string_view formula, std::int64_t bits, std::string_view scheme);

  formulas::oneflow::Mode mode;
  int bits;
};

/// What the parameters of one measured batch come from.
BITGAUGE_HOST_DEVICE inline formulas::Interval tracked_range(const kernels::Extremes& batch, Format format) {
  return batch.empty() ? formulas::Interval{} : formulas::oneflow::tracked(interval_of(batch), format.mode);
}

/// Takes a measured batch into the moving average. This and the next two work on the CPU.
void update(const RunningRange& state, const kernels::Extremes& batch, Format format, double momentum);

void write_moving_qparams(const RunningRange& state, Format format, const MutableTensorView& scale,
                          const MutableTensorView& zero_point);

/// The parameters of one measured batch alone, for each of its channels.
void write_batch_qparams(std::span<const kernels::Extremes> batch, Format format,
                         const MutableTensorView& scale, const MutableTensorView& zero_point);

/// A training step that is an int64 where the batch is, and the last at which the average moves.
struct Deadline {
  TensorView step;
  std::int64_t last_step;
};

/// Measures `batch` if there is one and the deadline has not passed, updates, and writes the parameters. On a
/// GPU, this and the next two are only queued.
void observe_moving(const RunningRange& state, const std::optional<TensorView>& batch,
                    const std::optional<Deadline>& deadline, Format format, double momentum,
                    const MutableTensorView& scale, const MutableTensorView& zero_point,
                    const Executor& executor);

/// Measures `batch`, and writes its parameters.
void observe_batch(const TensorView& batch, std::optional<std::int64_t> axis, Format format,
                   const MutableTensorView& scale, const MutableTensorView& zero_point,
                   const Executor& executor);

/// With more than one scale, there is one for each index along the first axis.
void fake_quantize(const TensorView& input, Format format, const TensorView& scale,
                   const TensorView& zero_point, const MutableTensorView& output, const Executor& executor);

}  // namespace bitgauge::observe::oneflow
