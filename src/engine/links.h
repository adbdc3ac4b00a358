#pragma once

#include "engine/fused.h"

namespace bitgauge::engine {

/// The steps of an elementwise node whose input `reads` is the running value, and whose other inputs are
/// constants. Empty if there are none. For bytes, `zero` is what the running value lacks of them.
std::vector<operators::Step> steps_for(const Frame& frame, ir::Use reads, float zero);

}  // namespace bitgauge::engine
