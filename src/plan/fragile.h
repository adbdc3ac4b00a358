// The parts of a network that 8-bit activations would ruin, known by their place in the graph.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::plan {

/// For each node of a tidy model, why it computes in float whatever its ranges are, or nothing. It finds
/// attention, the way into a Softmax, normalisation, and the heads of a detector.
std::vector<std::string_view> find_fragile_nodes(const std::vector<ir::Node*>& nodes);

}  // namespace bitgauge::plan
