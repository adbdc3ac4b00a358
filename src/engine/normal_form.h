#pragma once

#include "ir/model.h"

namespace bitgauge::engine {

/// Whether it has an 8-bit layer, and no weights in blocks, whose time is all in ONNX Runtime's kernel for
/// them.
bool is_worth_injecting(const ir::Model& model);

/// Leaves one spelling of each thing that our operators replace: activations are uint8, attention and GELU
/// are single nodes, and a normalisation is apart from the sum before it. The model is then tidy.
void bring_to_normal_form(ir::Model& model);

}  // namespace bitgauge::engine
