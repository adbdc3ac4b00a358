#include "published/contents.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "data/text.h"

namespace bitgauge::published {
namespace {

namespace fs = std::filesystem;
using Words = std::initializer_list<std::string_view>;
/// By the name without its suffix.
using Models = std::map<std::string, fs::path>;

/// No model is published with more. A folder that has them is a home or a data set.
constexpr std::size_t most_files = 10'000;

bool is_among(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

bool is_onnx(const fs::path& file) { return data::lower_case(file.extension().string()) == ".onnx"; }

/// As model_fp16, model_qint8_avx512 and model_O2 are of model.
bool is_variant(const std::string& name, const std::string& of) {
  if (!name.starts_with(of) || name.size() < of.size() + 2 ||
      !is_among(name.substr(of.size(), 1), {"_", "-", "."}))
    return false;
  const std::string rest = data::lower_case(name.substr(of.size() + 1));
  return std::ranges::any_of(Words{"bf16", "bnb4", "fp16", "int4", "int8", "o1", "o2", "o3", "o4", "opt",
                                   "q2", "q4", "q8", "qint8", "quant", "quint8", "uint8"},
                             [&](std::string_view word) { return rest.starts_with(word); });
}

/// A module in a folder of its own, as sentence-transformers has them, is not in the ONNX file.
bool holds_other_weights(const fs::path& file) {
  const fs::path folder = file.parent_path();
  if (!folder.empty() && folder != "onnx") return is_among(file.begin()->string(), {"coreml", "openvino"});
  const std::string name = file.filename().string();
  const std::string suffix = file.extension().string();
  return is_among(suffix, {".ckpt", ".gguf", ".h5", ".msgpack", ".ort", ".ot", ".pt", ".pth", ".safetensors",
                           ".tflite"}) ||
         (suffix == ".bin" && name.find("model") != std::string::npos) || name.ends_with(".index.json");
}

Models models_in(std::span<const fs::path> files, const fs::path& folder) {
  Models all;
  for (const fs::path& file : files) {
    if (is_onnx(file) && file.parent_path() == folder) all[file.stem().string()] = file;
  }
  Models originals = all;
  std::erase_if(originals, [&](const auto& model) {
    return std::ranges::any_of(all, [&](const auto& other) { return is_variant(model.first, other.first); });
  });
  return originals;
}

/// The names are those of Optimum and of onnxruntime-genai. Returns whether every model has found its place.
bool arrange(Models models, Contents& contents) {
  const auto take = [&](Words names) {
    for (const std::string_view name : names) {
      if (auto found = models.extract(std::string(name))) return found.mapped();
    }
    return fs::path();
  };
  if (models.size() == 1) {
    contents.parts = {models.begin()->second};
    return true;
  }
  const fs::path whole = take({"model"});
  const fs::path encoder = take({"encoder_model", "encoder"});
  const fs::path merged = take({"decoder_model_merged"});
  const fs::path first = take({"decoder_model", "decoder"});
  const fs::path later = take({"decoder_with_past_model"});
  contents.has_encoder = !encoder.empty();
  if (!whole.empty()) {
    contents.parts = {whole};
  } else if (merged.empty()) {
    contents.parts = {encoder, first, later};
  } else {
    contents.parts = {encoder, merged};
    contents.branches = {{first, false}, {later, true}};
  }
  std::erase(contents.parts, fs::path());
  std::erase_if(contents.branches, [](const Branch& branch) { return branch.file.empty(); });
  return models.empty() && (whole.empty() ? !merged.empty() || !first.empty() : encoder.empty());
}

[[noreturn]] void ask_for_one(const std::set<std::string>& names, const std::string& shown,
                              std::string_view what) {
  constexpr std::size_t most_shown = 6;
  std::vector<std::string> list;
  for (auto name = names.begin(); name != names.end() && list.size() <= most_shown; ++name)
    list.push_back(list.size() < most_shown ? quote(*name) : "more");
  fail("{} has {}: {}; give one of them", shown, what, fmt::join(list, ", "));
}

}  // namespace

Contents sort_out(std::vector<fs::path> files, const std::string& shown) {
  std::ranges::sort(files);
  Contents contents;
  Models models = models_in(files, "");
  if (models.empty()) models = models_in(files, "onnx");
  std::set<std::string> names;
  if (models.empty()) {
    for (const fs::path& file : files) {
      if (is_onnx(file)) names.insert(file.string());
    }
    if (!names.empty()) ask_for_one(names, shown, "ONNX files only in its folders");
    return contents;
  }
  if (!arrange(models, contents)) {
    for (const auto& [name, file] : models) names.insert(file.string());
    ask_for_one(names, shown, "several models, and they are not an encoder and its decoder");
  }

  for (const fs::path& file : files) {
    const auto belongs_to = [&](const fs::path& model) { return file == model || is_data_of(file, model); };
    if (std::ranges::any_of(contents.parts, belongs_to) ||
        std::ranges::any_of(contents.branches, belongs_to, &Branch::file))
      continue;
    const bool is_model = is_onnx(file) || file.filename().string().find(".onnx_data") != std::string::npos ||
                          file.filename().string().ends_with(".onnx.data");
    (is_model || holds_other_weights(file) ? contents.others : contents.companions).push_back(file);
  }
  return contents;
}

bool is_data_of(const fs::path& file, const fs::path& model) {
  return file.string().starts_with(model.string() + "_data") || file.string() == model.string() + ".data";
}

std::vector<fs::path> list_files(const fs::path& folder) try {
  std::vector<fs::path> files;
  using Walk = fs::recursive_directory_iterator;
  for (Walk entry(folder, fs::directory_options::follow_directory_symlink); entry != Walk(); ++entry) {
    const fs::path name = entry->path().lexically_relative(folder);
    std::error_code broken_link;
    // A link to a folder is followed only at the top, so that none can lead in a circle for ever.
    if (name.filename().string().starts_with('.') || (entry.depth() > 0 && entry->is_symlink()))
      entry.disable_recursion_pending();
    if (!name.filename().string().starts_with('.') && entry->is_regular_file(broken_link))
      files.push_back(name);
    if (files.size() > most_files)
      fail("{} has more than {} files, which is too many for a model's folder; give its .onnx file",
           quote(folder.string()), most_files);
  }
  return files;
} catch (const fs::filesystem_error& error) {
  fail("cannot read {}: {}", quote(error.path1().empty() ? folder.string() : error.path1().string()),
       error.code().message());
}

}  // namespace bitgauge::published
