// Between protobuf and the IR.
#pragma once

#include "ir/model.h"
#include "ir/onnx/document.h"

namespace bitgauge::ir::wire {

/// Values whose names an outer or earlier graph has taken get new ones. With `outline`, external data is not
/// that of the document's blobs, and is carried along as it is.
Model to_model(Document document, bool outline = false);
Document to_document(const Model& model);

/// The values in a tensor's typed lists, `width` bytes each. Runtimes take the low bytes of a wider entry.
std::string bytes_of_lists(const onnx::TensorProto& tensor, std::size_t width);

}  // namespace bitgauge::ir::wire
