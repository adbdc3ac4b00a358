#pragma once

#include <string>
#include <string_view>

#include "elementwise/program.h"

namespace bitgauge::elementwise {

/// A self-contained translation unit. Its comments say how to launch it.
std::string cuda_source(const Program& program, const Signature& signature);

/// The cubin that NVRTC makes of `source`.
std::string compile_cuda(const std::string& source, std::string_view architecture);

}  // namespace bitgauge::elementwise
