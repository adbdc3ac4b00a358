#pragma once

#include <cstddef>
#include <cstdint>

#include "bitgauge/tensor.h"

namespace bitgauge::operators {

/// Puts the channels of `count` pixels side by side. They are float32 or bytes, and lie in planes that are
/// `plane` elements apart.
void interleave(DType type, const std::byte* first, std::int64_t channels, std::int64_t plane,
                std::int64_t count, std::byte* to);

}  // namespace bitgauge::operators
