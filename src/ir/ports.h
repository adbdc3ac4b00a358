#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::ir {

/// What the file calls each axis of an input or output. That of a fixed or nameless axis is empty.
std::vector<std::string> axis_names(const Graph::Port& port);

}  // namespace bitgauge::ir
