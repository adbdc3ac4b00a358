#pragma once

#include "engine/fused.h"

namespace bitgauge::engine {

/// The kernel that can replace a layer, a pool, a normalisation or fused attention. Its links end at the
/// node's output.
std::optional<Fused> begin_with(Editor& editor, const ir::Node& node);

}  // namespace bitgauge::engine
