// Counting values into equal bins, on a GPU.
#pragma once

#include <cstdint>
#include <span>

#include "core/range_formulas.h"
#include "device/queue.h"

namespace bitgauge::kernels {

/// `count_into_bins` for a float tensor, with the range and the counts in device memory. It overwrites those.
void count_into_bins(const device::Queue& queue, const TensorView& tensor, const formulas::Interval* range,
                     std::span<std::int64_t> counts);

}  // namespace bitgauge::kernels
