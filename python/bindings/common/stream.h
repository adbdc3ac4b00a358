// PyTorch's current CUDA stream and its allocator, as an executor.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "device/queue.h"

namespace bitgauge::python {

/// Where one call runs. Make it while the GIL is held; it may be used after that has been released.
class CallExecutor {
 public:
  /// `stream` is what `bitgauge.torch._bridge.stream_of` returned, and must outlive this. None is the CPU.
  explicit CallExecutor(nanobind::handle stream);

  operator const Executor&() const;

 private:
  std::optional<CudaExecutor> cuda_;
  std::optional<device::TwinExecutor> twin_;
};

}  // namespace bitgauge::python
