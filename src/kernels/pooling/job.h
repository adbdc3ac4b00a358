// A checked call, and the three ways to carry it out on the CPU.
#pragma once

#include <cstdint>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "kernels/pooling/window.h"

namespace bitgauge::pooling {

struct Job : Geometry {
  const void* source = nullptr;
  DType source_type = DType::float32;
  void* target = nullptr;
  DType target_type = DType::float32;
  /// How many threads the work is worth.
  std::int64_t threads = 1;

  /// `pooled_value` for the channel at `offset` in the source. A float32 sum can overflow where the mean does
  /// not, so the kernels ask for this in place of any result that is not finite.
  double exact_value(std::int64_t offset, std::int64_t d, std::int64_t h, std::int64_t w) const;
};

/// Serves every job: sums the source rows of a target row, then the windows along it.
void pool_by_rows(const Job& job, const Executor& executor);

/// Forward, where a width of stride 1 is the only axis within a plane: sums each window where it lies.
void pool_by_windows(const Job& job, const Executor& executor);

/// Backward from one value for each plane, under the same condition.
void fill_planes(const Job& job, const Executor& executor);

}  // namespace bitgauge::pooling
