#include "data/arrays/archive.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/fail.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

constexpr std::string_view suffix = ".npy";

class Entry final : public ByteSource {
 public:
  Entry(std::shared_ptr<zip> archive, const zip_stat_t& facts, std::string name)
      : archive_(std::move(archive)),
        index_(facts.index),
        size_(static_cast<std::int64_t>(facts.size)),
        name_(std::move(name)) {}

  const std::string& name() const override { return name_; }
  std::int64_t size() const override { return size_; }
  bool seeks_cheaply() const override { return false; }

  void read(std::int64_t offset, std::span<std::byte> to) override {
    if (!stream_ || offset < position_) {
      stream_.reset(zip_fopen_index(archive_.get(), index_, 0));
      if (!stream_) fail("cannot read {}: {}", name_, zip_strerror(archive_.get()));
      position_ = 0;
    }
    std::array<std::byte, 4096> unwanted;
    while (position_ < offset) {
      fill(std::span(unwanted).first(std::min(offset - position_, std::ssize(unwanted))));
    }
    fill(to);
    // libzip compares the checksum only when a read meets the end.
    if (position_ == size_) read_some(unwanted);
  }

 private:
  struct Close {
    void operator()(zip_file_t* stream) const { zip_fclose(stream); }
  };

  std::int64_t read_some(std::span<std::byte> to) {
    const std::int64_t count = zip_fread(stream_.get(), to.data(), to.size());
    if (count < 0) fail("{} is damaged: {}", name_, zip_file_strerror(stream_.get()));
    position_ += count;
    return count;
  }

  void fill(std::span<std::byte> to) {
    while (!to.empty()) {
      const std::int64_t count = read_some(to);
      if (count == 0) fail("{} is truncated", name_);
      to = to.subspan(count);
    }
  }

  std::shared_ptr<zip> archive_;
  zip_uint64_t index_;
  std::int64_t size_;
  std::string name_;
  std::unique_ptr<zip_file_t, Close> stream_;
  std::int64_t position_ = 0;
};

/// Whether another archive ends just before this one's first entry. libzip would see only the last of them,
/// and does not tell where an entry is.
bool follows_another_archive(File& file) {
  constexpr std::string_view end_signature = "PK\5\6";
  constexpr std::int64_t end_record_bytes = 22;
  constexpr std::int64_t directory_offset_field = 16;
  constexpr std::int64_t entry_offset_field = 42;
  const auto ends_at = [&](std::int64_t offset) {
    return offset >= end_record_bytes && file.read_text(offset - end_record_bytes, 4) == end_signature;
  };
  const auto offset_at = [&](std::int64_t field) {
    std::int64_t offset = 0;
    const std::string bytes = file.read_text(field, 4);
    for (const char byte : std::views::reverse(bytes)) offset = offset << 8 | static_cast<std::uint8_t>(byte);
    return offset;
  };
  if (!ends_at(file.size())) return false;
  const std::int64_t directory = offset_at(file.size() - end_record_bytes + directory_offset_field);
  return ends_at(offset_at(directory + entry_offset_field));
}

}  // namespace

Archive::Archive(const std::filesystem::path& path) : name_(quote(path.string())) {
  File file(path);
  file_size_ = file.size();
  if (follows_another_archive(file)) {
    fail(
        "{} holds more than one archive, from several calls of numpy.savez on one open file; save each to a "
        "file of its own in a folder",
        name_);
  }
  int code = 0;
  zip* const opened = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (opened == nullptr) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    fail("{} is truncated or damaged: {}", name_, cause);
  }
  handle_.reset(opened, zip_discard);

  const std::int64_t count = zip_get_num_entries(opened, 0);
  if (count > limits::archive_entries) {
    fail("{} holds {} entries, but the limit for an archive is {}", name_, count, limits::archive_entries);
  }
  for (std::int64_t index = 0; index < count; ++index) {
    const char* const found = zip_get_name(opened, index, 0);
    const std::string_view entry = found == nullptr ? "" : found;
    if (entry.ends_with(suffix) && !entry.starts_with("__MACOSX/")) {
      arrays_.emplace_back(entry.substr(0, entry.size() - suffix.size()));
    }
  }
  if (arrays_.empty()) {
    fail(
        "{} is a zip archive with no NumPy array in it; unpack images first, and save tensors with "
        "numpy.savez",
        name_);
  }
}

std::unique_ptr<ByteSource> Archive::open(const std::string& array) const {
  const std::string name = fmt::format("array {} of {}", quote(array), name_);
  zip_stat_t facts;
  if (zip_stat(handle_.get(), (array + std::string(suffix)).c_str(), 0, &facts) != 0) {
    fail("cannot read {}: {}", name, zip_strerror(handle_.get()));
  }
  const zip_uint64_t packed = std::min<zip_uint64_t>(facts.comp_size, file_size_);
  if (facts.size > limits::free_expansion_bytes && facts.size / limits::expansion_ratio > packed) {
    fail(
        "{} expands from {} to {} bytes, but above {} GiB the limit is {} times; save it without compression",
        name, packed, facts.size, limits::free_expansion_bytes / limits::gibibyte, limits::expansion_ratio);
  }
  return std::make_unique<Entry>(handle_, facts, name);
}

}  // namespace bitgauge::data
