// Stands in for runtime_cuda.cpp in a build without CUDA.
#include "device/runtime.h"

namespace bitgauge::device {

const Runtime* cuda_runtime() { return nullptr; }

}  // namespace bitgauge::device
