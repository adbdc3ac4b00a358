#include "published/source.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "published/hub.h"
#include "published/join.h"

namespace bitgauge::published {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

bool has_any(const fs::path& folder, std::initializer_list<const char*> names) {
  std::error_code error;
  return std::ranges::any_of(names, [&](const char* name) { return fs::exists(folder / name, error); });
}

/// With no "." or slash at its end, so that it has a name.
fs::path named(const fs::path& folder) {
  fs::path path = folder.lexically_normal();
  if (path.empty() || path == "." || path.filename() == "..")
    path = fs::absolute(path / ".").lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

Source::Source(const fs::path& given, const Progress& progress) : given_(given) {
  if (is_hub_name(given)) {
    folder_ = download(given.string(), [&] {
      if (progress) progress("downloading", 0, 0);
    });
  } else if (is_folder(given)) {
    folder_ = given;
  } else {
    parts_ = {given};
    return;
  }
  contents_ = sort_out(list_files(folder_), name());
  if (contents_.parts.empty()) {
    if (has_any(folder_, {"config.json"})) ask_for_export(given.string());
    fail("the folder {} has no .onnx file", name());
  }
  for (const fs::path& part : contents_.parts) parts_.push_back(folder_ / part);
}

ir::Model Source::load() {
  outlines_.clear();
  std::vector<ir::Model> models;
  for (const fs::path& part : parts_) {
    ir::Model& model = models.emplace_back(ir::load(part));
    if (parts_.size() > 1) passes::convert(model);
    outlines_.push_back(outline_of(model));
  }
  if (models.size() == 1) return std::move(models.front());
  ir::Model joined = join(std::move(models));
  joined.header.files = {given_};
  return joined;
}

std::string Source::name() const { return quote(given_.string()); }

fs::path Source::configuration() const {
  const fs::path beside = named(parts_.front().parent_path());
  const bool has_own =
      has_any(beside, {"preprocessor_config.json", "tokenizer.json", "tokenizer_config.json"});
  return beside.filename() == "onnx" && !has_own ? named(beside.parent_path()) : beside;
}

std::vector<fs::path> Source::files() const {
  std::vector<fs::path> files;
  for (const ir::Model& outline : outlines_)
    std::ranges::copy(outline.header.files, std::back_inserter(files));
  return files;
}

FileSummary Source::describe() const {
  FileSummary summary{given_};
  for (const fs::path& file : files()) summary.bytes += fs::file_size(file);
  return summary;
}

void forget_external_data(const fs::path& folder) {
  const fs::path path = folder / "config.json";
  auto settings = nlohmann::ordered_json::parse(std::ifstream(path), nullptr, false);
  const auto section = settings.find("transformers.js_config");
  if (section == settings.end() || !section->is_object() || section->erase("use_external_data_format") == 0)
    return;
  std::ofstream file(path);
  if (!(file << settings.dump(2) << '\n' << std::flush))
    throw ir::WriteError(path, {errno, std::generic_category()});
}

fs::path usual_output(const fs::path& model, const std::string& word) {
  if (is_hub_name(model)) return model.filename() += "-" + word;
  return is_folder(model) ? named(model) += "-" + word
                          : fs::path(model).replace_extension("." + word + ".onnx");
}

}  // namespace bitgauge::published
