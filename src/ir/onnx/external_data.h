// Tensors whose bytes are in files beside the model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/onnx/document.h"

namespace bitgauge::ir::wire {

/// Reads external data, but only from the model's folder or below it.
class ExternalReader {
 public:
  explicit ExternalReader(const std::filesystem::path& model) : files_{model} {}

  std::shared_ptr<const Blob> read(const onnx::TensorProto& tensor);
  /// The model, and then each file that has been read.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  [[noreturn]] void refuse(const onnx::TensorProto& tensor, const std::string& cause) const;
  std::uint64_t checked_size(const onnx::TensorProto& tensor, const std::filesystem::path& path);

  std::vector<std::filesystem::path> files_;
  std::map<std::filesystem::path, std::uint64_t> sizes_;
};

/// Writes a file of external data. Throws WriteError.
class ExternalWriter {
 public:
  explicit ExternalWriter(std::filesystem::path path);

  /// Returns the offset, which is aligned so that a runtime can map the bytes and use them in place.
  std::int64_t append(const Blob& blob);
  void finish();

 private:
  void check() const;

  std::filesystem::path path_;
  std::ofstream file_;
  std::int64_t end_ = 0;
};

/// Says in `tensor` where its bytes are.
void point_at(onnx::TensorProto& tensor, const std::string& location, std::uint64_t offset,
              std::uint64_t length);

}  // namespace bitgauge::ir::wire
