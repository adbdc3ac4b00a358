// The two libraries that decode sound.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace bitgauge::data {

/// An open file. A frame is one moment of all channels.
class Codec {
 public:
  virtual ~Codec() = default;
  virtual std::int64_t rate() const = 0;
  virtual int channels() const = 0;
  /// Nothing if the file does not say.
  virtual std::optional<std::int64_t> frames() = 0;
  /// False if it cannot.
  virtual bool seek(std::int64_t frame) = 0;
  /// Fills `to`, which has room for whole frames, or less of it. Returns how many frames: 0 at the end, and
  /// -1 at damage.
  virtual std::int64_t decode(std::span<float> to) = 0;
};

/// Each is null for a file that it cannot open.
std::unique_ptr<Codec> open_with_libsndfile(const std::filesystem::path& path);
/// libsndfile decodes MP3 with mpg123 too. But it stops at a guess of the length if the file states none, and
/// lets mpg123 print errors after a seek in a good file.
std::unique_ptr<Codec> open_with_mpg123(const std::filesystem::path& path);

}  // namespace bitgauge::data
