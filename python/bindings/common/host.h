// What every extension module takes from the Python process: tensors, threads and exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge::python {

namespace nb = nanobind;

/// A view of a DLPack capsule's tensor. The capsule stays unconsumed and must outlive the view.
MutableTensorView view_of(nb::handle capsule);

/// OpenMP, so that we share PyTorch's pool and follow `torch.set_num_threads`.
const Executor& host_executor();

/// Releases the GIL while it lives, unless the work is so small that doing so would cost more.
class ReleaseGil {
 public:
  explicit ReleaseGil(std::int64_t elements) {
    if (elements >= 4096) released_.emplace();
  }

 private:
  std::optional<nb::gil_scoped_release> released_;
};

/// Makes our exceptions arrive as ValueError, TypeError and RuntimeError. Each module calls it once.
void translate_errors();

}  // namespace bitgauge::python
