// Activation functions that exporters spell out in arithmetic, known by their values and not by their shape.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace bitgauge::plan {

/// If all that reads `tensor` is one function of it alone which rises like a Relu and levels off below zero,
/// as GELU and Mish do, the value from which on down it is level.
std::optional<float> start_of_flat_tail(const ir::Value& tensor);

}  // namespace bitgauge::plan
