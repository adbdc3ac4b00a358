#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

namespace bitgauge::graph {

/// The bytes of one large tensor, which never change. They may have any alignment.
class Blob {
 public:
  explicit Blob(std::string bytes);
  /// Part of a file. A large part is mapped, so it takes memory only when it is used.
  Blob(const std::filesystem::path& path, std::uint64_t offset, std::uint64_t length);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  std::string_view bytes() const { return bytes_; }
  /// Leaves none of a mapped blob in memory.
  void write_to(std::ostream& stream) const;
  /// Whether the bytes, read as float32, hold no NaN or infinity. Only the first call reads them.
  bool holds_finite_floats() const;

 private:
  std::string owned_;
  std::span<char> mapping_;
  std::string_view bytes_;
  mutable std::once_flag scanned_;
  mutable bool finite_ = true;
};

}  // namespace bitgauge::graph
