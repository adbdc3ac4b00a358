#pragma once

#include "targets/layout.h"

namespace bitgauge::targets::cpu {

/// ONNX Runtime's optimiser finds its integer kernels in the Q/DQ nodes. This keeps it from missing those of
/// the steps, and from finding others. Every node that it adds copies its input.
void guide_optimiser(ir::Model& model, const Layout& layout);

}  // namespace bitgauge::targets::cpu
