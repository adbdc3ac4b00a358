#include "graph/model_file.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <limits>
#include <utility>

#include "core/fail.h"
#include "graph/model.h"

namespace bitgauge::graph {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

/// Offsets in external data are aligned so that a runtime can map the file and use it in place.
constexpr std::int64_t external_alignment = 4096;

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

void finish(std::ofstream& file, const fs::path& path) {
  file.close();
  if (!file) throw WriteError(path, {errno, std::generic_category()});
}

std::optional<std::string> external_field(const TensorProto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

std::string read_external(const TensorProto& tensor, Document& document) {
  const fs::path model = document.files.front();
  const auto refuse = [&](const std::string& cause) {
    fail("{}: the external data of {} {}", quote(model.string()), quote(tensor.name()), cause);
  };
  const auto number = [&](std::string_view key, std::uintmax_t otherwise) {
    const std::string text = external_field(tensor, key).value_or(std::to_string(otherwise));
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), otherwise);
    if (error != std::errc() || end != text.data() + text.size())
      refuse(fmt::format("has {} {}", key, quote(text)));
    return otherwise;
  };

  // Links are followed, since model caches are made of them; the name itself may not leave the folder.
  const fs::path location = fs::path(external_field(tensor, "location").value_or("")).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    refuse(fmt::format("is at {}, outside the model's folder", quote(location.string())));
  }
  const fs::path path = model.parent_path() / location;
  const std::uintmax_t size = size_of_file(path);
  const std::uintmax_t offset = number("offset", 0);
  const std::uintmax_t length = number("length", size - std::min(offset, size));
  if (offset > size || length > size - offset)
    refuse(fmt::format("runs past the end of {}", quote(path.string())));

  std::string bytes(length, 0);
  if (!open(path).seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes))) {
    refuse(fmt::format("cannot be read from {}", quote(path.string())));
  }
  if (std::ranges::find(document.files, path) == document.files.end()) document.files.push_back(path);
  return bytes;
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
    fail("{} is not an ONNX model, or is truncated", quote(path.string()));
  }
  return proto;
}

void write_proto(const onnx::ModelProto& proto, const fs::path& path) {
  std::ofstream file(path, std::ios::binary);
  if (!proto.SerializeToOstream(&file)) file.setstate(std::ios::failbit);
  finish(file, path);
}

Document read_document(const fs::path& path) {
  Document document{.proto = read_proto(path), .files = {path}};
  for_each_tensor(document.proto, [&](TensorProto& tensor) {
    if (tensor.data_location() == TensorProto::EXTERNAL) {
      document.set_bytes(tensor, read_external(tensor, document));
    } else if (tensor.has_raw_data()) {
      document.set_bytes(tensor, std::exchange(*tensor.mutable_raw_data(), {}));
    }
  });
  return document;
}

void write_document(const Document& document, const fs::path& path, bool external_data) {
  onnx::ModelProto proto = document.proto;
  const fs::path data_path = external_data_path(path);
  std::ofstream data;
  if (external_data) data.open(data_path, std::ios::binary);
  std::int64_t offset = 0;

  for_each_tensor(proto, [&](TensorProto& tensor) {
    if (tensor.data_location() != TensorProto::EXTERNAL) return;
    const std::string_view bytes = document.bytes_of(tensor);
    tensor.clear_external_data();
    if (!external_data) {
      tensor.clear_data_location();
      tensor.set_raw_data(bytes);
      return;
    }
    for (const auto& [key, value] : {std::pair{"location", data_path.filename().string()},
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(bytes.size())}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    data.seekp(offset) << bytes;
    offset += (std::ssize(bytes) + external_alignment - 1) / external_alignment * external_alignment;
  });
  if (external_data) finish(data, data_path);
  write_proto(proto, path);
}

}  // namespace bitgauge::graph
