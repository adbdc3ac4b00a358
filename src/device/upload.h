#pragma once

#include <cstddef>
#include <span>

#include "device/queue.h"

namespace bitgauge::device {

void upload_bytes(const Queue& queue, void* to, std::span<const std::byte> from);

/// A copy of a small array on the device. The bytes travel as the arguments of kernels, so nothing waits, the
/// array may go at once, and a CUDA graph keeps its own copy.
template <class T>
Buffer<T> upload(const Queue& queue, std::span<const T> values) {
  Buffer<T> copy = queue.allocate<T>(values.size());
  upload_bytes(queue, copy.get(), std::as_bytes(values));
  return copy;
}

}  // namespace bitgauge::device
