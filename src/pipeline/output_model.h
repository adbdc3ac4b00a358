#pragma once

#include "pipeline/output_file.h"
#include "pipeline/output_folder.h"
#include "published/source.h"

namespace bitgauge::pipeline {

/// Whether the result for this source is a folder like its own. The one model of a folder may also go to a
/// .onnx file.
bool writes_folder(const published::Source& source, const std::filesystem::path& output);

/// Where a quantized model goes, in the form in which the float one came.
class OutputModel {
 public:
  /// `model` is what `source` loaded. Fails at once if `path` cannot be written. `source` must outlive this
  /// object.
  OutputModel(const published::Source& source, const ir::Model& model, const std::filesystem::path& path,
              std::span<const std::filesystem::path> inputs);

  /// Returns where the files of the parts are for now. It replaces what was staged before.
  std::vector<std::filesystem::path> stage(const ir::Model& model);
  /// The staged file or folder.
  const std::filesystem::path& staged() const { return staged_; }
  /// These two tell of the result as it will be.
  const FileSummary& summary() const { return summary_; }
  const std::vector<std::filesystem::path>& left_out() const { return left_out_; }
  void commit();

 private:
  /// A model to cut from the merged decoder.
  struct Cut {
    published::Branch branch;
    ir::Model outline;
  };

  void plan_folder(const ir::Model& model, std::span<const std::filesystem::path> inputs);
  std::vector<std::filesystem::path> fill_folder(const ir::Model& model);

  const published::Source& source_;
  FileSummary summary_;
  std::optional<OutputFile> file_;
  std::optional<OutputFolder> folder_;
  std::vector<Cut> cuts_;
  std::vector<std::filesystem::path> copied_;
  std::vector<std::filesystem::path> left_out_;
  std::filesystem::path staged_;
};

}  // namespace bitgauge::pipeline
