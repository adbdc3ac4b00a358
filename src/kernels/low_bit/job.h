// A call whose tensors have been checked, as the CPU's kernels and the GPU's take it.
#pragma once

#include <cstdint>

#include "bitgauge/executor.h"
#include "core/low_bit.h"
#include "device/queue.h"

namespace bitgauge::low_bit {

/// A pointer is null where that tensor is not used.
struct Job {
  Scheme scheme;
  DType dtype;
  std::int64_t groups;
  std::int64_t size;
  const void* input;
  /// With this, it is the backward pass.
  const void* gradient;
  void* output;
  /// The forward pass may write these three.
  float* scales;
  float* zeros;
  std::uint8_t* inside;
  float* of_scales;
  float* of_zeros;
};

void run(const Job& job, const Executor& executor);
void run(const Job& job, const device::Queue& queue);

}  // namespace bitgauge::low_bit
