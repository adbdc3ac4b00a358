#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

namespace bitgauge::ir {

/// The bytes of one tensor, which never change. They may have any alignment.
class Blob {
 public:
  explicit Blob(std::string bytes);
  /// Part of a file. A large part is mapped, so it takes memory only when it is used.
  Blob(const std::filesystem::path& path, std::uint64_t offset, std::uint64_t length);
  /// Bytes that `derive` makes from others whenever they are read, so that they take no memory in between.
  Blob(std::size_t size, std::function<std::string()> derive);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  std::size_t size() const { return size_; }
  /// Returns what `use` makes of the bytes, which last only for the call.
  template <class Use>
  auto read(const Use& use) const {
    return derive_ ? use(std::string_view(derive_())) : use(bytes_);
  }
  /// Leaves none of a mapped blob in memory.
  void write_to(std::ostream& stream) const;
  /// Whether the bytes, read as float32, hold no NaN or infinity. Only the first call reads them.
  bool holds_finite_floats() const;

 private:
  std::string owned_;
  std::span<char> mapping_;
  std::string_view bytes_;
  std::size_t size_;
  std::function<std::string()> derive_;
  mutable std::once_flag scanned_;
  mutable bool finite_ = true;
};

}  // namespace bitgauge::ir
