#include "core/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <string>

#include "core/fail.h"
#include "core/temporary_folder.h"

namespace bitgauge {

ScratchFolder::ScratchFolder() : ScratchFolder(temporary_folder()) {}

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::string pattern = parent / ".bitgauge-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    const std::error_code cause(errno, std::generic_category());
    fail("cannot write in {}: {}{}", quote(parent.string()), cause.message(),
         parent == temporary_folder() ? "; it is the temporary folder, so set TMPDIR to another" : "");
  }
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace bitgauge
