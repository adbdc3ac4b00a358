// Weights in blocks, as ONNX Runtime's MatMulNBits takes them.
#pragma once

#include "targets/layout.h"

namespace bitgauge::targets::cpu {

Offer offer_blocks(ir::Node& node);

/// Writes every step that has blocks. A layer without such a kernel gets its floats back when the model is
/// loaded, and a lookup those of the rows that it takes.
void write_blocks(ir::Model& model, const Layout& layout);

}  // namespace bitgauge::targets::cpu
