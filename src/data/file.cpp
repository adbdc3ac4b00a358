#include "data/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/fail.h"
#include "core/scratch_folder.h"
#include "core/temporary_folder.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string ByteSource::read_text(std::int64_t offset, std::int64_t count) {
  std::string text(std::clamp<std::int64_t>(size() - offset, 0, count), '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

File::File(const std::filesystem::path& path) : name_(quote(path.string())) {
  // Before opening it, since opening a pipe waits for a writer.
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail("cannot read {}: {}", name_, last_error());
  if (!S_ISREG(status.st_mode)) fail("cannot read {}: it is not a regular file", name_);
  size_ = status.st_size;
  handle_.reset(std::fopen(path.c_str(), "rbe"));
  if (!handle_) fail("cannot read {}: {}", name_, last_error());
}

File::File(ByteSource& source) : name_(source.name()), size_(source.size()) {
  const auto require = [&](bool success) {
    const std::error_code cause(errno, std::generic_category());
    if (!success) fail_for_temporary_room("unpack " + name_, size_, cause);
  };
  {
    // Unlike std::tmpfile, this heeds TMPDIR. The folder goes at once, so the file outlives no process.
    const ScratchFolder folder;
    handle_.reset(std::fopen((folder.path() / "copy").c_str(), "w+be"));
    require(handle_ != nullptr);
  }
  std::vector<std::byte> buffer(limits::mebibyte);
  for (std::int64_t offset = 0; offset < size_; offset += limits::mebibyte) {
    const auto part = std::span(buffer).first(std::min(limits::mebibyte, size_ - offset));
    source.read(offset, part);
    require(std::fwrite(part.data(), 1, part.size(), handle_.get()) == part.size());
  }
  require(std::fflush(handle_.get()) == 0);
}

void File::read(std::int64_t offset, std::span<std::byte> to) {
  while (!to.empty()) {
    const ssize_t count = ::pread(::fileno(handle_.get()), to.data(), to.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {}: {}", name_, last_error());
    if (count == 0) fail("{} is truncated", name_);
    offset += count;
    to = to.subspan(count);
  }
}

std::string read_file(const std::filesystem::path& path, std::int64_t limit, std::string_view kind) {
  File file(path);
  if (file.size() > limit) {
    fail("{} holds {} bytes, but the limit for {} is {} MiB", file.name(), file.size(), kind,
         limit / limits::mebibyte);
  }
  return file.read_text(0, file.size());
}

}  // namespace bitgauge::data
