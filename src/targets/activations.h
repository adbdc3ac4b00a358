#pragma once

#include "targets/layout.h"

namespace bitgauge::targets {

/// Adds the Q/DQ nodes of every quantized tensor, and makes the steps read them. A tensor that exists only as
/// integers keeps its name after the DQ node, so outputs and float nodes need no change.
void write_activations(ir::Model& model, const Layout& layout);

}  // namespace bitgauge::targets
