#include "pipeline/output_model.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "ir/files.h"
#include "published/join.h"
#include "runtime/session.h"
#include "targets/target.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// Returns the bytes that it takes.
std::uintmax_t write_model(const ir::Model& model, const fs::path& path) {
  const bool external_data = needs_external_data(model);
  save(model, path, external_data);
  return fs::file_size(path) + (external_data ? fs::file_size(ir::external_data_path(path)) : 0);
}

ir::Model part_of(const published::Source& source, const ir::Model& model, std::size_t index) {
  if (source.parts().size() == 1) return model;
  return published::take_part(model, source.outlines(), index);
}

}  // namespace

bool writes_folder(const published::Source& source, const fs::path& output) {
  if (source.folder().empty()) return false;
  if (output.extension() != ".onnx") return true;
  if (source.parts().size() > 1)
    fail<ValueError>("{} has several models, so the output must be a folder, but is {}", source.name(),
                     quote(output.string()));
  return false;
}

OutputModel::OutputModel(const published::Source& source, const ir::Model& model, const fs::path& path,
                         std::span<const fs::path> inputs)
    : source_(source), summary_{path} {
  if (writes_folder(source, path)) {
    plan_folder(model, inputs);
  } else {
    file_.emplace(path, inputs, needs_external_data(model));
  }
}

void OutputModel::plan_folder(const ir::Model& model, std::span<const fs::path> inputs) {
  const fs::path& from = source_.folder();
  if (lies_within(summary_.path, from))
    fail("the output {} is or lies in the model's folder {}; choose another name",
         quote(summary_.path.string()), source_.name());
  const published::Contents& contents = source_.contents();
  left_out_ = contents.others;
  std::vector<fs::path> names = contents.parts;
  // Samples, and external data under a name of its own, may lie in the folder too.
  std::set<fs::path> used;
  const auto note_used = [&](std::span<const fs::path> files) {
    for (const fs::path& file : files) used.insert(fs::weakly_canonical(file));
  };
  note_used(inputs);
  for (const published::Branch& branch : contents.branches) {
    ir::Model outline = published::outline_of(ir::load(from / branch.file));
    note_used(outline.header.files);
    const bool can_be_cut =
        published::has_branch(part_of(source_, model, contents.parts.size() - 1), outline);
    (can_be_cut ? names : left_out_).push_back(branch.file);
    if (can_be_cut) cuts_.push_back({branch, std::move(outline)});
  }
  for (const fs::path& name : std::vector(names)) names.push_back(ir::external_data_path(name));
  for (const fs::path& name : contents.companions) {
    if (!used.contains(fs::weakly_canonical(from / name))) names.push_back(copied_.emplace_back(name));
  }
  folder_.emplace(summary_.path, std::move(names), inputs);
  // Another export has the same names, and is far more to lose than an earlier result.
  const fs::path earlier = summary_.path / contents.parts.front();
  if (fs::exists(earlier)) {
    if (!targets::recorded_in(ir::load_outline(earlier)))
      fail("the output {} holds a model that bitgauge did not write; choose another name",
           quote(summary_.path.string()));
  } else {
    folder_->check_holds_only({});  // It is no earlier result, so a README.md there is the user's own.
  }
}

std::vector<fs::path> OutputModel::stage(const ir::Model& model) try {
  if (folder_) return fill_folder(model);
  if (!file_) return {};
  staged_ = file_->stage(model);
  summary_.bytes = file_->bytes();
  return {staged_};
} catch (const ir::WriteError& error) {
  fail("cannot write {}: {}", quote(summary_.path.string()), error.cause.message());
} catch (const fs::filesystem_error& error) {
  fail("cannot write {}: {}", quote(summary_.path.string()), error.code().message());
}

std::vector<fs::path> OutputModel::fill_folder(const ir::Model& model) {
  if (folder_) staged_ = folder_->stage();
  for (const fs::path& name : copied_) {
    fs::copy_file(source_.folder() / name, staged_ / name);
    fs::permissions(staged_ / name, fs::perms::owner_write, fs::perm_options::add);
  }
  published::forget_external_data(staged_);
  std::vector<fs::path> files;
  summary_.bytes = 0;
  for (const fs::path& name : source_.contents().parts) {
    const ir::Model part = part_of(source_, model, files.size());
    summary_.bytes += write_model(part, files.emplace_back(staged_ / name));
    if (files.size() < source_.parts().size()) continue;
    for (const auto& [branch, outline] : cuts_)
      write_model(published::take_branch(part, outline, branch.has_past), staged_ / branch.file);
  }
  return files;
}

void OutputModel::commit() {
  for (const Cut& cut : cuts_)
    const runtime::Session loads(staged_ / cut.branch.file, {.threads = 1},
                                 "the quantized " + quote(cut.branch.file.string()));
  if (folder_) folder_->commit();
  if (file_) file_->commit();
}

}  // namespace bitgauge::pipeline
