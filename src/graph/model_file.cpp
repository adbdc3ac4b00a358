#include "graph/model_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "graph/external_data.h"
#include "graph/model.h"
#include "graph/nesting.h"

namespace bitgauge::graph {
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

void embed(TensorProto& tensor, const Blob& blob) {
  tensor.clear_external_data();
  tensor.clear_data_location();
  tensor.set_raw_data(blob.bytes());
}

}  // namespace

WriteError::WriteError(const fs::path& path, std::error_code cause)
    : Error(fmt::format("cannot write {}: {}", quote(path.string()), cause.message())), cause(cause) {}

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
    if (tensor.data_location() == TensorProto::EXTERNAL) embed(tensor, *external.read(tensor));
  };
  for_each_tensor(document.proto, read_dense, read_sparse);
  document.files = external.files();
  return document;
}

void write_document(const Document& document, const fs::path& path, bool external_data) {
  onnx::ModelProto proto = document.proto;
  const fs::path data_path = external_data_path(path);
  std::optional<ExternalWriter> data;
  if (external_data) data.emplace(data_path);

  for_each_tensor(proto, [&](TensorProto& tensor) {
    if (tensor.data_location() != TensorProto::EXTERNAL) return;
    const Blob& blob = document.blob_of(tensor);
    if (!data) return embed(tensor, blob);
    point_at(tensor, data_path.filename().string(), data->append(blob), blob.bytes().size());
  });
  if (data) data->finish();
  write_proto(proto, path);
}

void redirect_external_data(const fs::path& model, const fs::path& copy, const std::string& location) {
  onnx::ModelProto proto = read_proto(model);
  for_each_tensor(proto, [&](TensorProto& tensor) {
    for (auto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(location);
    }
  });
  write_proto(proto, copy);
}

}  // namespace bitgauge::graph
