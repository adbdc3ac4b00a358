// Reading sound files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/sound/codec.h"

namespace bitgauge::data {

/// `start` is the first 32 bytes of a file. One that is only named as sound counts, so that it gets an error.
bool is_sound(std::string_view start, std::string_view lower_case_suffix);

/// Whether the suffix is that of a sound format which is not read, such as ".m4a".
bool is_unsupported_sound(std::string_view lower_case_suffix);
[[noreturn]] void refuse_unsupported_sound(const std::filesystem::path& path);

/// Errors name the file. Call only one of `count_frames` and `read`, and only once.
class SoundFile {
 public:
  explicit SoundFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  std::int64_t rate() const { return codec_->rate(); }
  /// Throws for a file that is empty or truncated. Decodes only its end, unless it states no length.
  std::int64_t count_frames();
  /// The mean of the channels. Throws unless all those frames are there, and finite.
  std::vector<float> read(std::int64_t first, std::int64_t count);

 private:
  /// Decodes up to `count` frames into `block_`, but no more than it holds. Returns how many.
  std::int64_t decode(std::int64_t count);

  std::string name_;
  std::unique_ptr<Codec> codec_;
  std::vector<float> block_;
};

}  // namespace bitgauge::data
