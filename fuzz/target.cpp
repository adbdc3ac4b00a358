#include "target.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>

#include "core/fail.h"
#include "core/scratch_folder.h"

namespace bitgauge::fuzz {

void require(bool kept, std::string_view promise) {
  if (kept) return;
  fmt::print(stderr, "broken promise: {}\n", promise);
  std::abort();
}

const std::filesystem::path& scratch() {
  static const ScratchFolder folder;
  return folder.path();
}

std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) {
  std::filesystem::path path = scratch() / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // Some file systems wait for the disk after a file has been truncated.
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  require(file.good(), "the scratch folder can be written");
  return path;
}

void try_each(std::initializer_list<std::function<void()>> ways) {
  std::exception_ptr refusal;
  bool accepted = false;
  for (const auto& way : ways) {
    try {
      way();
      accepted = true;
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (!accepted) std::rethrow_exception(refusal);
}

}  // namespace bitgauge::fuzz
