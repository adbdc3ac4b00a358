// Runs a target on the files in FOLDER/accepted and FOLDER/refused, and checks each verdict.
#include <cstdio>
#include <fstream>
#include <sstream>

#include "core/fail.h"
#include "target.h"

namespace {

namespace fs = std::filesystem;

bool accepts(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  fmt::print(stderr, "{}: ", path.string());  // First, so that a crash has a name.
  try {
    bitgauge::fuzz::run(bytes.view());
    fmt::print(stderr, "accepted\n");
    return true;
  } catch (const bitgauge::Error& refusal) {
    fmt::print(stderr, "{}\n", bitgauge::printable(refusal.what()));
    return false;
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): any other exception should fail the test.
int main(int argc, char** argv) {
  using bitgauge::fuzz::require;
  require(argc == 2, "the one argument is a folder of inputs");
  for (const std::string_view verdict : {"accepted", "refused"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(fs::path(argv[1]) / verdict)) {
      require(accepts(entry.path()) == (verdict == "accepted"), fmt::format("that input is {}", verdict));
    }
  }
}
