#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "core/scratch_folder.h"

namespace bitgauge::pipeline {

/// A folder that appears whole or not at all, as an `OutputFile` does.
class OutputFolder {
 public:
  /// `names` are the files that it will hold. Fails at once if `path` cannot be written, or if it holds one
  /// of `inputs` or any file that would not be written anew.
  OutputFolder(const std::filesystem::path& path, std::vector<std::filesystem::path> names,
               std::span<const std::filesystem::path> inputs);

  /// An empty folder to fill, with the folders of the names in it. It replaces the one before.
  const std::filesystem::path& stage();
  void commit();
  /// Fails if the folder exists now and has any other file, which replacing it would lose.
  void check_holds_only(std::span<const std::filesystem::path> names) const;

 private:
  std::filesystem::path given_;
  std::filesystem::path place_;
  std::vector<std::filesystem::path> names_;
  std::optional<ScratchFolder> scratch_;
  std::filesystem::path staged_;
};

/// Whether `path` is `folder` or lies below it. Neither need exist.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace bitgauge::pipeline
