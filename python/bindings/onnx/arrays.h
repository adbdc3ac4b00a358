#pragma once

#include "common/host.h"

namespace bitgauge::python {

/// Hands the tensor's memory to a NumPy array, or to a PyTorch tensor.
nb::object to_python(Tensor tensor, bool as_torch = false);

}  // namespace bitgauge::python
