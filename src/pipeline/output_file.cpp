#include "pipeline/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <vector>

#include "core/fail.h"
#include "ir/files.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// The data comes first, so that a model is never in place without it.
std::vector<fs::path> files_of(const fs::path& model, bool external_data) {
  return external_data ? std::vector{ir::external_data_path(model), model} : std::vector{model};
}

/// Where a link at `path` leads, after checking that a file may be put there.
fs::path checked_place(const fs::path& path, std::span<const fs::path> inputs, bool external_data) {
  std::error_code error;
  fs::path place = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error || !path.has_filename())
    fail("cannot write {}: it is not the name of a file", quote(path.string()));
  for (const fs::path& file : files_of(place, external_data)) {
    if (!fs::exists(file, error)) continue;
    if (!fs::is_regular_file(file, error))
      fail("cannot write {}: it is not a regular file", quote(file.string()));
    for (const fs::path& input : inputs) {
      if (fs::equivalent(file, input, error)) {
        fail("the output {} would replace the input {}; choose another name", quote(path.string()),
             quote(input.string()));
      }
    }
  }
  return place;
}

}  // namespace

void flush_to_disk(const fs::path& file, const fs::path& shown) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  const int cause = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  if (cause != 0) fail("cannot write {}: {}", quote(shown.string()), std::strerror(cause));
}

void move_into_place(const fs::path& from, const fs::path& to) {
  fs::rename(from, to);
  if (const int folder = open(to.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);  // Not every file system can, and the move has happened either way.
    close(folder);
  }
}

OutputFile::OutputFile(const fs::path& path, std::span<const fs::path> inputs, bool external_data)
    : given_(path), place_(checked_place(path, inputs, external_data)), external_data_(external_data) {
  const ScratchFolder trial(place_.parent_path());
}

void OutputFile::make_scratch() {
  staged_ = scratch_.emplace(place_.parent_path()).path() / place_.filename();
}

fs::path OutputFile::stage(const ir::Model& model) {
  make_scratch();
  try {
    save(model, staged_, external_data_);
  } catch (const ir::WriteError& error) {
    fail("cannot write {}: {}", quote(given_.string()), error.cause.message());
  }
  return staged_;
}

void OutputFile::stage(std::string_view bytes) {
  make_scratch();
  std::ofstream file(staged_, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) fail("cannot write {}: {}", quote(given_.string()), std::strerror(errno));
}

// Two files cannot be replaced in one step, and the earlier model would load the new data without noticing.
// So a stand-in takes its place first: the new model, reading a copy of its data under another name. A hard
// link would save the copying, but ONNX refuses to read data that has one.
fs::path OutputFile::install_stand_in() const {
  const fs::path folder = staged_.parent_path();
  const std::string name = folder.filename().string().substr(1);  // Unique, and not hidden.
  const fs::path model = folder / name;
  const fs::path data = ir::external_data_path(model);
  ir::redirect_external_data(staged_, model, data.filename().string());
  fs::copy_file(ir::external_data_path(staged_), data);
  for (const fs::path& file : {data, model}) flush_to_disk(file, given_);
  fs::path placed_data = place_.parent_path() / data.filename();
  move_into_place(data, placed_data);
  move_into_place(model, place_);
  return placed_data;
}

std::uintmax_t OutputFile::bytes() const {
  std::uintmax_t total = 0;
  for (const fs::path& file : files_of(staged_, external_data_)) total += fs::file_size(file);
  return total;
}

FileSummary OutputFile::commit() try {
  FileSummary result{given_, bytes()};
  for (const fs::path& file : files_of(staged_, external_data_)) flush_to_disk(file, given_);
  const bool replaces_both = external_data_ && fs::exists(ir::external_data_path(place_));
  const fs::path spare_data = replaces_both ? install_stand_in() : fs::path();
  for (const fs::path& file : files_of(place_, external_data_))
    move_into_place(staged_.parent_path() / file.filename(), file);
  if (replaces_both) fs::remove(spare_data);
  return result;
} catch (const fs::filesystem_error& error) {
  fail("cannot write {}: {}", quote(given_.string()), error.code().message());
}

}  // namespace bitgauge::pipeline
