#pragma once

#include <vector>

#include "elementwise/cuda/kernels.h"

namespace bitgauge::elementwise {

/// Function::run on a GPU, for arguments and results that have been checked. It waits for nothing.
void launch_on(const device::Queue& queue, CudaKernels& kernels, const ResultType& type,
               const std::vector<Argument>& arguments, const std::vector<MutableTensorView>& results);

}  // namespace bitgauge::elementwise
