// Rescaling leaves a Mul or a Min by channel before some Convs. Where those compute in float, the factors can
// go into their weights, to which ONNX Runtime applies them once, when it loads the model.
#pragma once

#include "targets/layout.h"

namespace bitgauge::targets::cpu {

/// After the weights have been written.
void move_factors_into_weights(ir::Model& model, const Layout& layout);
/// The same for each Min. The tensor before it changes its units.
void move_bounds_into_weights(ir::Model& model);

}  // namespace bitgauge::targets::cpu
