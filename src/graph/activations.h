// What the activation function after a layer tells about the range that matters.
#pragma once

#include <optional>
#include <string>

#include "graph/editor.h"

namespace bitgauge::graph {

/// If only a HardSwish, a SiLU, a GELU or the like, or a gate's Sigmoid, reads `tensor`, the value below
/// which all give the same result, or as good as. Levels below it would be wasted.
std::optional<float> activation_floor(const Editor& editor, const std::string& tensor);

/// Whether a Mul weighs `tensor` by the Sigmoid or HardSigmoid of another, as in squeeze-and-excitation.
bool is_gated(const Editor& editor, const std::string& tensor);

/// If `node` is the Mul of `x * Sigmoid(x)` or of `x * HardSigmoid(x)`, the name of x.
std::optional<std::string> self_gated(const Editor& editor, const onnx::NodeProto& node);

}  // namespace bitgauge::graph
