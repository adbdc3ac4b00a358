#include "core/temporary_folder.h"

#include <cmath>
#include <cstdlib>

#include "core/fail.h"

namespace bitgauge {

std::filesystem::path temporary_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

void fail_for_temporary_room(std::string_view job, std::int64_t bytes, std::error_code cause) {
  fail(
      "cannot {} in the temporary folder {}: {}; it needs room for at least {} MB, so free some or set "
      "TMPDIR "
      "to another folder",
      job, quote(temporary_folder().string()), cause.message(), std::ceil(static_cast<double>(bytes) / 1e6));
}

}  // namespace bitgauge
