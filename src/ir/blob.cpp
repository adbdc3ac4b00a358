#include "ir/blob.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <utility>

#include "core/fail.h"

namespace bitgauge::ir {
namespace {

/// A process may hold some 65,000 mappings, and a model can have more tensors than that.
constexpr std::uint64_t smallest_mapping = 1 << 20;
constexpr std::size_t bytes_at_once = 16 << 20;

/// Empty if the file cannot be mapped.
std::span<char> map(const std::filesystem::path& path, std::uint64_t offset, std::uint64_t length) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const std::uint64_t before = offset % sysconf(_SC_PAGESIZE);
  void* const start = mmap(nullptr, before + length, PROT_READ, MAP_PRIVATE, descriptor, offset - before);
  close(descriptor);
  return start == MAP_FAILED ? std::span<char>() : std::span(static_cast<char*>(start), before + length);
}

}  // namespace

Blob::Blob(std::string bytes) : owned_(std::move(bytes)), bytes_(owned_), size_(bytes_.size()) {}

Blob::Blob(std::size_t size, std::function<std::string()> derive) : size_(size), derive_(std::move(derive)) {}

Blob::Blob(const std::filesystem::path& path, std::uint64_t offset, std::uint64_t length) : size_(length) {
  if (length >= smallest_mapping) mapping_ = map(path, offset, length);
  if (!mapping_.empty()) {
    bytes_ = {mapping_.last(length).data(), length};
    return;
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}", quote(path.string()), std::strerror(errno));
  owned_.resize(length);
  if (!file.seekg(offset).read(owned_.data(), length)) fail("{} is truncated", quote(path.string()));
  bytes_ = owned_;
}

Blob::~Blob() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

bool Blob::holds_finite_floats() const {
  const auto scan = [&](std::string_view bytes) {
    for (std::size_t at = 0; finite_ && at + sizeof(float) <= bytes.size(); at += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, bytes.data() + at, sizeof value);
      finite_ = std::isfinite(value);
    }
  };
  std::call_once(scanned_, [&] { read(scan); });
  return finite_;
}

void Blob::write_to(std::ostream& stream) const {
  read([&](std::string_view bytes) {
    for (std::size_t at = 0; at < bytes.size() && stream; at += bytes_at_once) {
      stream << bytes.substr(at, bytes_at_once);
      if (!mapping_.empty()) madvise(mapping_.data(), mapping_.size(), MADV_DONTNEED);
    }
  });
}

}  // namespace bitgauge::ir
