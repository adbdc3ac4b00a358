#pragma once

#include <string>
#include <unordered_map>

#include "ir/model.h"

namespace bitgauge::runtime {

/// By the name of a node: whether it computes on integers. A node that was folded away or taken into
/// another's kernel is not there, and neither is one that only converts.
using RealArithmetic = std::unordered_map<std::string, bool>;

/// Lets ONNX Runtime load and optimise a tidy model, and reads the graph that it would run. `name` is what
/// errors call the model.
RealArithmetic read_back(const ir::Model& model, const std::string& name);

}  // namespace bitgauge::runtime
