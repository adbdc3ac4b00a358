#pragma once

#include <optional>

#include "ir/graph.h"

namespace bitgauge::passes {

/// The first output of a node whose inputs are all readable constants. Nothing for an operator that is not
/// known here, or for anything unusual in its operands: that is left for the runtime, which knows every rule.
std::optional<ir::Constant> evaluate_constant(const ir::Node& node);

}  // namespace bitgauge::passes
