// The parts of a network that 8 bits would ruin, known by their place in the graph.
#pragma once

#include <string_view>
#include <vector>

#include "graph/editor.h"

namespace bitgauge::graph {

/// For each node, why it stays float whatever its ranges are, or nothing. It finds attention, the way into a
/// Softmax, normalisation, and the heads of a detector.
std::vector<std::string_view> find_fragile_nodes(const Editor& editor);

}  // namespace bitgauge::graph
