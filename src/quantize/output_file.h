#pragma once

#include <filesystem>
#include <span>

#include "bitgauge/summary.h"
#include "core/scratch_folder.h"
#include "graph/model.h"

namespace bitgauge::pipeline {

/// A model's size on disk.
ModelFile describe_file(const graph::Model& model);

/// A model file that appears whole or not at all. It is written in a hidden folder beside its place, where it
/// can be tried, and then moved.
class OutputFile {
 public:
  /// Fails at once if `path` cannot be written, or if writing it would replace one of `inputs`.
  OutputFile(const std::filesystem::path& path, std::span<const std::filesystem::path> inputs,
             bool external_data);

  /// Returns where the model is for now.
  std::filesystem::path stage(const graph::Model& model);
  ModelFile commit();

 private:
  std::filesystem::path given_;
  std::filesystem::path place_;
  bool external_data_;
  ScratchFolder scratch_;
};

}  // namespace bitgauge::pipeline
