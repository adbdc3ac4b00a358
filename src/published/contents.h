// What the files of a model's folder are for, by their names alone.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace bitgauge::published {

/// A decoder for only the first step or only the later ones, beside a merged one that has both.
struct Branch {
  std::filesystem::path file;
  bool has_past = false;
};

/// All paths are relative to the folder.
struct Contents {
  /// The models that run, in order: an encoder, a decoder, and one for the decoder's later steps. Empty if
  /// the folder has no ONNX file.
  std::vector<std::filesystem::path> parts;
  bool has_encoder = false;
  std::vector<Branch> branches;
  /// What a loader may need besides, such as the tokenizer.
  std::vector<std::filesystem::path> companions;
  /// Other forms of the weights.
  std::vector<std::filesystem::path> others;
};

/// Throws if it cannot tell how the models work together. `shown` is what that error calls the folder.
Contents sort_out(std::vector<std::filesystem::path> files, const std::string& shown);

/// Whether `file` is named as the external data of `model` usually is.
bool is_data_of(const std::filesystem::path& file, const std::filesystem::path& model);

/// The files below `folder` that are not hidden.
std::vector<std::filesystem::path> list_files(const std::filesystem::path& folder);

}  // namespace bitgauge::published
