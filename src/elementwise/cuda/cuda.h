#pragma once

#include <string>
#include <string_view>

#include "elementwise/program.h"

namespace bitgauge::elementwise {

/// How many packs a thread of the dense kernel takes at a time.
inline constexpr int dense_batch = 2;

/// The elements in a pack: enough that the narrowest tensor has 16 bytes.
int pack_width(const Signature& signature);
bool has_sums(const Signature& signature);

/// A self-contained translation unit. Its comments say how to launch it.
std::string cuda_source(const Program& program, const Signature& signature);

/// The cubin that NVRTC makes of `source`.
std::string compile_cuda(const std::string& source, std::string_view architecture);

/// The same for a GPU such as 90. If that is newer than NVRTC this is PTX, which the driver compiles.
std::string compile_for_gpu(const std::string& source, int architecture);

/// Loads NVRTC and returns the handle that `dlopen` gave, or null.
void* open_nvrtc();

}  // namespace bitgauge::elementwise
