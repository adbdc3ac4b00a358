// The arrays of a .npz file, decompressed as they are read.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/file.h"

struct zip;

namespace bitgauge::data {

/// An archive and its entries are for one thread at a time.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);

  /// Without the ".npy".
  const std::vector<std::string>& arrays() const { return arrays_; }
  /// The entry may outlive this object.
  std::unique_ptr<ByteSource> open(const std::string& array) const;

 private:
  std::string name_;
  std::int64_t file_size_ = 0;
  std::shared_ptr<zip> handle_;
  std::vector<std::string> arrays_;
};

}  // namespace bitgauge::data
