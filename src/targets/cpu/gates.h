// Operators that ONNX Runtime has no integer kernel for, spelled with those that it has.
#pragma once

#include "targets/layout.h"

namespace bitgauge::targets::cpu {

/// For a HardSigmoid, a HardSwish or a ReduceMean.
Offer offer_gate(ir::Node& node);
/// After the Q/DQ nodes of the activations have been written.
void write_gates(ir::Model& model, const Layout& layout);

}  // namespace bitgauge::targets::cpu
