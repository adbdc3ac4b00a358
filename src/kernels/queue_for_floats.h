#pragma once

#include <optional>
#include <string_view>

#include "core/dispatch.h"
#include "device/queue.h"

namespace bitgauge::kernels {

/// `Queue::find` for a tensor, which must hold floats: the kernels of a GPU take that for granted.
inline std::optional<device::Queue> queue_for_floats(const TensorView& tensor, const Executor& executor,
                                                     std::string_view operation) {
  auto queue = device::Queue::find(tensor.device, executor, operation);
  dispatch_float(tensor.dtype, operation, [](auto) {});
  return queue;
}

}  // namespace bitgauge::kernels
