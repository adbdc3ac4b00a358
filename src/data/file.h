// Reading bytes, with errors that name where they came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace bitgauge::data {

/// A file, or an entry of an archive.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  /// As messages show it: quoted.
  virtual const std::string& name() const = 0;
  virtual std::int64_t size() const = 0;
  /// Fills all of `to` or throws.
  virtual void read(std::int64_t offset, std::span<std::byte> to) = 0;
  /// False when reading out of order means decompressing from the start again.
  virtual bool seeks_cheaply() const = 0;

  /// `count` bytes as a string, or as many as there are.
  std::string read_text(std::int64_t offset, std::int64_t count);
};

class File final : public ByteSource {
 public:
  explicit File(const std::filesystem::path& path);
  /// A copy of `source` in a nameless temporary file.
  explicit File(ByteSource& source);

  const std::string& name() const override { return name_; }
  std::int64_t size() const override { return size_; }
  void read(std::int64_t offset, std::span<std::byte> to) override;
  bool seeks_cheaply() const override { return true; }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string name_;
  std::unique_ptr<std::FILE, Close> handle_;
  std::int64_t size_ = 0;
};

/// The whole of a file that may hold at most `limit` bytes. `kind` is for the message, such as "an image".
std::string read_file(const std::filesystem::path& path, std::int64_t limit, std::string_view kind);

}  // namespace bitgauge::data
