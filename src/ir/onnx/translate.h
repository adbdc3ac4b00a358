// Between protobuf and the IR.
#pragma once

#include "ir/model.h"
#include "ir/onnx/document.h"

namespace bitgauge::ir::wire {

/// Values whose names an outer or earlier graph has taken get new ones. With `outline`, external data is not
/// that of the document's blobs, and is carried along as it is.
Model to_model(Document document, bool outline = false);
Document to_document(const Model& model);

}  // namespace bitgauge::ir::wire
