#include "pipeline/output_folder.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "core/fail.h"
#include "pipeline/output_file.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// Linux's RENAME_EXCHANGE, which older C libraries do not declare.
constexpr unsigned exchange_flag = 2;

fs::path real_place(const fs::path& path) {
  std::error_code error;
  const fs::path place = fs::weakly_canonical(fs::absolute(path, error), error);
  return place.has_filename() ? place : place.parent_path();
}

}  // namespace

bool lies_within(const fs::path& path, const fs::path& folder) {
  const fs::path outer = real_place(folder);
  const fs::path inner = real_place(path);
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

OutputFolder::OutputFolder(const fs::path& path, std::vector<fs::path> names,
                           std::span<const fs::path> inputs)
    : given_(path), place_(real_place(path)), names_(std::move(names)) {
  std::error_code error;
  if (fs::exists(place_, error)) {
    if (!fs::is_directory(place_, error))
      fail("cannot write the folder {}: a file has that name", quote(path.string()));
    for (const fs::path& input : inputs) {
      if (!input.empty() && lies_within(input, place_))
        fail("the output {} would replace the input {}; choose another name", quote(path.string()),
             quote(input.string()));
    }
  }
  check_holds_only(names_);
  const ScratchFolder trial(place_.parent_path());
}

void OutputFolder::check_holds_only(std::span<const fs::path> names) const try {
  if (!fs::exists(place_)) return;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(place_)) {
    const fs::path name = entry.path().lexically_relative(place_);
    if ((entry.is_symlink() || !entry.is_directory()) && std::ranges::count(names, name) == 0 &&
        name.filename() != ".DS_Store") {
      fail("the output {} holds {}, which would be lost; move that, or choose another name",
           quote(given_.string()), quote(name.string()));
    }
  }
} catch (const fs::filesystem_error& error) {
  fail("cannot write {}: {}", quote(given_.string()), error.code().message());
}

const fs::path& OutputFolder::stage() {
  staged_ = scratch_.emplace(place_.parent_path()).path() / "new";
  for (const fs::path& name : names_) fs::create_directories(staged_ / name.parent_path());
  return staged_;
}

void OutputFolder::commit() try {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(staged_))
    flush_to_disk(entry.path(), given_);
  check_holds_only(names_);
  if (!fs::exists(place_) || fs::is_empty(place_)) return move_into_place(staged_, place_);
  if (syscall(SYS_renameat2, AT_FDCWD, staged_.c_str(), AT_FDCWD, place_.c_str(), exchange_flag) == 0) return;
  // Network file systems cannot exchange two names.
  const fs::path earlier = staged_.parent_path() / "earlier";
  fs::rename(place_, earlier);
  try {
    move_into_place(staged_, place_);
  } catch (const fs::filesystem_error&) {
    fs::rename(earlier, place_);
    throw;
  }
} catch (const fs::filesystem_error& error) {
  fail("cannot write {}: {}", quote(given_.string()), error.code().message());
}

}  // namespace bitgauge::pipeline
