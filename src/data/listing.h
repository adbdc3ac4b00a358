// Finding the files that hold samples.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace bitgauge::data {

struct Listing {
  enum class Kind : std::uint8_t { images, arrays, text, sound };

  Kind kind = Kind::arrays;
  /// Whether the user named a folder, not one file.
  bool is_folder = false;
  std::filesystem::path folder;
  /// Relative to `folder`, and never empty. Images and sound are in byte order; among the others, "2" comes
  /// before "10".
  std::vector<std::string> names;
  std::int64_t skipped = 0;

  std::vector<std::filesystem::path> paths() const;
};

/// A folder of several kinds stands for whichever it holds most of. Text often only describes the other
/// files, so it counts only if it is alone or the model `takes_tokens`.
Listing list_samples(const std::filesystem::path& path, bool takes_tokens = false);

}  // namespace bitgauge::data
