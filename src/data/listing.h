// Finding the files that hold samples.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace bitgauge::data {

struct Listing {
  bool holds_images = false;
  /// Whether the user named a folder, not one file.
  bool is_folder = false;
  std::filesystem::path folder;
  /// Relative to `folder`, and never empty. Images are in byte order; among arrays, "2" comes before "10".
  std::vector<std::string> names;
  std::int64_t skipped = 0;

  std::vector<std::filesystem::path> paths() const;
};

/// A folder that holds both images and arrays stands for whichever it holds more of.
Listing list_samples(const std::filesystem::path& path);

}  // namespace bitgauge::data
