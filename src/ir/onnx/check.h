#pragma once

#include "ir/onnx/document.h"

namespace bitgauge::ir::wire {

/// Less strict than ONNX's checker, which refuses models that runtimes accept. It checks what the rewrites
/// rely on: that tensors are as large as they say, and standard nodes have the right inputs and attributes.
/// The nodes of a local function have their attributes only once it is inlined, so check again then.
void check(Document& document);

}  // namespace bitgauge::ir::wire
