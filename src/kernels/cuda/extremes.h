// Extremes on a GPU, in two launches. The caller supplies the second, and so can use them where they are.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device/queue.h"
#include "kernels/cuda/switch.h"
#include "kernels/extremes.h"

namespace bitgauge::kernels {

/// In device memory: for each channel, the extremes of each of its parts. With no parts, all are empty.
struct PartialExtremes {
  std::int64_t channels;
  std::int64_t parts = 0;
  device::Buffer<Extremes> found = nullptr;
};

/// The first launch, on a float tensor. It reads nothing, and finds nothing, unless `enabled` is on.
PartialExtremes scan_parts(const device::Queue& queue, const TensorView& tensor, std::optional<int> axis,
                           Switch enabled = {});

/// The second launch, for a caller that waits for the result.
std::vector<Extremes> download_extremes(const device::Queue& queue, const PartialExtremes& partial);

}  // namespace bitgauge::kernels
