#include "core/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

#include "core/fail.h"

namespace bitgauge {
namespace {

std::filesystem::path temporary_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

}  // namespace

ScratchFolder::ScratchFolder() : ScratchFolder(temporary_folder()) {}

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::string pattern = parent / ".bitgauge-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    fail("cannot write in {}: {}", quote(parent.string()), std::strerror(errno));
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace bitgauge
