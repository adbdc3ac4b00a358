// What the activation function after a layer tells about the range that matters.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace bitgauge::plan {

/// If only a HardSwish, a SiLU, a GELU or the like, or a gate's Sigmoid, reads `tensor`, the value below
/// which all give the same result, or as good as. Levels below it would be wasted.
std::optional<float> activation_floor(const ir::Value& tensor);

/// Whether a Mul weighs `tensor` by the Sigmoid or HardSigmoid of another, as in squeeze-and-excitation.
bool is_gated(const ir::Value& tensor);

/// If `node` is the Mul of `x * Sigmoid(x)` or of `x * HardSigmoid(x)`, x; or else null.
const ir::Value* self_gated(const ir::Node& node);

/// Whether a HardSwish gives it, or a gate, or the product with one, or a ReduceMean. These compute in
/// integers only where no rescaling stands beside them.
bool yields_to_rescaling(const ir::Value& tensor);

}  // namespace bitgauge::plan
