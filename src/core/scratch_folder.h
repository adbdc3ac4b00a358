#pragma once

#include <filesystem>

namespace bitgauge {

/// A new private folder that is removed, with all it holds, when this object ends.
class ScratchFolder {
 public:
  /// In the system's folder for temporary files.
  ScratchFolder();
  /// In `parent`, so that files can be moved from it into `parent` in one step.
  explicit ScratchFolder(const std::filesystem::path& parent);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace bitgauge
