// Running on a GPU: give a call tensors whose device is CUDA, and a CudaExecutor for that device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "bitgauge/executor.h"

namespace bitgauge {

/// Whether this build has the CUDA kernels. It does not say that the machine has a GPU.
bool built_with_cuda();

/// A stream of one device. A call queues its work there and returns without waiting for it.
class CudaExecutor : public Executor {
 public:
  /// Returns device memory that is aligned to 16 bytes. The pointer may be dropped as soon as the work that
  /// uses it has been queued, so only later work on the same stream may reuse the memory.
  using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes)>;

  /// `stream` is a `cudaStream_t`. Without an `allocator`, scratch memory comes from `cudaMallocAsync`.
  explicit CudaExecutor(int device, void* stream = nullptr, Allocator allocator = {})
      : device_(device), stream_(stream), allocator_(std::move(allocator)) {}

  int device() const { return device_; }
  void* stream() const { return stream_; }
  const Allocator& allocator() const { return allocator_; }

  /// Tensors on the CPU are worked on by the calling thread.
  int concurrency() const override { return 1; }
  void run(std::int64_t count, Task task, void* context) const override {
    serial_executor().run(count, task, context);
  }

 private:
  int device_;
  void* stream_;
  Allocator allocator_;
};

}  // namespace bitgauge
