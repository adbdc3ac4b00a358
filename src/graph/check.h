#pragma once

#include "graph/document.h"

namespace bitgauge::graph {

/// Less strict than ONNX's checker, which refuses models that runtimes accept. It checks what the rewrites
/// rely on: that tensors are as large as they say, and standard nodes have the right inputs and attributes.
/// The nodes of a local function have their attributes only once it is inlined, so check again then.
void check(Document& document);

/// That something gives each output. ONNX's converter follows a null pointer otherwise.
void check_sources(const onnx::GraphProto& graph);

}  // namespace bitgauge::graph
