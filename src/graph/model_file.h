// Between a Document and its files.
#pragma once

#include <filesystem>

#include "graph/document.h"

namespace bitgauge::graph {

/// One protobuf file as it stands: external data is neither read nor moved.
onnx::ModelProto read_proto(const std::filesystem::path& path);
void write_proto(const onnx::ModelProto& proto, const std::filesystem::path& path);

Document read_document(const std::filesystem::path& path);
void write_document(const Document& document, const std::filesystem::path& path, bool external_data);

}  // namespace bitgauge::graph
