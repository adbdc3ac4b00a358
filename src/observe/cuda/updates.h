// The observers' updates as kernels, on state that is in device memory. Nothing here waits for the device.
//
// The arguments have been checked, and the state has as many channels as the batch.
#pragma once

#include <optional>

#include "kernels/cuda/extremes.h"
#include "observe/linear_histogram.h"
#include "observe/oneflow.h"
#include "observe/qparams.h"

namespace bitgauge::observe::cuda {

/// Where a fake quantizer's parameters go, and when.
struct Refresh {
  QParamsRule rule;
  /// In place of the rule's.
  const float* eps;
  float* scales;
  /// float32, int32 or int64.
  void* zero_points;
  DType zero_point_type;
  kernels::Switch enabled;
};

/// `observe::update`, and then `write_qparams` if there is a `refresh`, in one launch.
void update(const device::Queue& queue, const RunningRange& state, const kernels::PartialExtremes& batch,
            std::optional<double> averaging_constant, const std::optional<Refresh>& refresh);

void observe_histogram(const device::Queue& queue, const LinearHistogram& state, const TensorView& batch);

/// `oneflow::update` and `write_moving_qparams`.
void update_moving(const device::Queue& queue, const RunningRange& state,
                   const kernels::PartialExtremes& batch, oneflow::Format format, float momentum,
                   float* scale, float* zero_point);

void write_batch_qparams(const device::Queue& queue, const kernels::PartialExtremes& batch,
                         oneflow::Format format, float* scales, float* zero_points);

/// The scales that cambricon's exponents stand for.
device::Buffer<float> powers_of_two(const device::Queue& queue, std::span<const float> exponents);

}  // namespace bitgauge::observe::cuda
