// A model as it is published: one file, a folder, or a name on the Hub.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "bitgauge/quantize.h"
#include "ir/model.h"
#include "published/contents.h"

namespace bitgauge::published {

class Source {
 public:
  /// Finds the files, and downloads them if need be.
  Source(const std::filesystem::path& given, const Progress& progress);

  /// The model, or else all parts as `join` makes one of them.
  ir::Model load();

  /// As the user gave it, in quotes.
  std::string name() const;
  /// Empty for a lone file.
  const std::filesystem::path& folder() const { return folder_; }
  const Contents& contents() const { return contents_; }
  /// The files of the models that run.
  const std::vector<std::filesystem::path>& parts() const { return parts_; }
  /// Where its tokenizer and the like would be.
  std::filesystem::path configuration() const;

  /// These three are for after `load`. There is an outline for each part, and the files include external
  /// data.
  std::span<const ir::Model> outlines() const { return outlines_; }
  std::vector<std::filesystem::path> files() const;
  FileSummary describe() const;

 private:
  std::filesystem::path given_;
  std::filesystem::path folder_;
  Contents contents_;
  std::vector<std::filesystem::path> parts_;
  std::vector<ir::Model> outlines_;
};

/// Takes out of a copied config.json the note by which transformers.js would look for weights beside the
/// models.
void forget_external_data(const std::filesystem::path& folder);

/// MODEL.WORD.onnx for a file, and NAME-WORD for a folder or a name on the Hub.
std::filesystem::path usual_output(const std::filesystem::path& model, const std::string& word);

}  // namespace bitgauge::published
