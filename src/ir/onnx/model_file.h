// Between a Document and its files.
#pragma once

#include <filesystem>

#include "ir/onnx/document.h"

namespace bitgauge::ir::wire {

/// One protobuf file as it stands: external data is neither read nor moved.
onnx::ModelProto read_proto(const std::filesystem::path& path);
void write_proto(const onnx::ModelProto& proto, const std::filesystem::path& path);

Document read_document(const std::filesystem::path& path);
void write_document(Document document, const std::filesystem::path& path, bool external_data);

}  // namespace bitgauge::ir::wire
