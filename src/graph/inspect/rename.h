#pragma once

#include <functional>
#include <string>

#include "graph/document.h"

namespace bitgauge::graph {

/// Gives every tensor, in every scope, the name that `renamed` makes of its own.
void rename_tensors(onnx::GraphProto& graph, const std::function<std::string(const std::string&)>& renamed);

}  // namespace bitgauge::graph
