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

/// Takes a measured batch into the moving average.
void update(const RunningRange& state, const kernels::Extremes& batch, Format format, double momentum);

void write_moving_qparams(const RunningRange& state, Format format, const MutableTensorView& scale,
                          const MutableTensorView& zero_point);

/// The parameters of one measured batch alone, for each of its channels.
void write_batch_qparams(std::span<const kernels::Extremes> batch, Format format,
                         const MutableTensorView& scale, const MutableTensorView& zero_point);

/// With more than one scale, there is one for each index along the first axis.
void fake_quantize(const TensorView& input, Format format, const TensorView& scale,
                   const TensorView& zero_point, const MutableTensorView& output, const Executor& executor);

}  // namespace bitgauge::observe::oneflow
