#include "ir/onnx/model_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "ir/files.h"
#include "ir/onnx/external_data.h"
#include "ir/onnx/nesting.h"

namespace bitgauge::ir::wire {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

std::uintmax_t size_of_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) fail("cannot read {}: {}", quote(path.string()), error.message());
  return size;
}

std::ifstream open(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}", quote(path.string()), std::strerror(errno));
  return file;
}

}  // namespace

onnx::ModelProto read_proto(const fs::path& path) {
  const std::uintmax_t size = size_of_file(path);
  if (size > std::numeric_limits<int>::max()) {
    fail("{} is over 2 GB, the limit for an ONNX file; save the model with external data",
         quote(path.string()));
  }
  std::ifstream file = open(path);
  onnx::ModelProto proto;
  if (!proto.ParseFromIstream(&file) || !proto.has_graph() || proto.opset_import().empty()) {
    check_nesting_of_unparsed(path);
    fail("{} is not an ONNX model, or is truncated", quote(path.string()));
  }
  return proto;
}

void write_proto(const onnx::ModelProto& proto, const fs::path& path) {
  std::ofstream file(path, std::ios::binary);
  const bool serialized = proto.SerializeToOstream(&file);
  file.close();
  if (!serialized || !file) throw WriteError(path, {errno, std::generic_category()});
}

Document read_document(const fs::path& path) {
  Document document{.proto = read_proto(path)};
  check_nesting(document.proto, path);
  ExternalReader external(path);
  const auto read_dense = [&](TensorProto& tensor) {
    if (tensor.data_location() == TensorProto::EXTERNAL) {
      document.set_blob(tensor, external.read(tensor));
    } else if (tensor.has_raw_data()) {
      document.set_bytes(tensor, std::exchange(*tensor.mutable_raw_data(), {}));
    }
  };
  // Sparse tensors are never rewritten, and stay in the graph.
  const auto read_sparse = [&](TensorProto& tensor) {
    if (tensor.data_location() != TensorProto::EXTERNAL) return;
    document.set_blob(tensor, external.read(tensor));
    document.embed(tensor);
  };
  for_each_tensor(document.proto, read_dense, read_sparse);
  document.files = external.files();
  return document;
}

void write_document(Document document, const fs::path& path, bool external_data) {
  const fs::path data_path = external_data_path(path);
  std::optional<ExternalWriter> data;
  if (external_data) data.emplace(data_path);

  for_each_tensor(document.proto, [&](TensorProto& tensor) {
    if (!data || tensor.data_location() != TensorProto::EXTERNAL) return document.embed(tensor);
    const Blob& blob = *document.blob_of(tensor);
    point_at(tensor, data_path.filename().string(), data->append(blob), blob.size());
  });
  if (data) data->finish();
  write_proto(document.proto, path);
}

}  // namespace bitgauge::ir::wire
