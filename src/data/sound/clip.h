// A sound file as one channel at the rate that a model wants.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace bitgauge::data {

using Waveform = std::vector<float>;

/// What is remembered of a file between passes.
struct Clip {
  std::int64_t frames = 0;
  std::int64_t rate = 0;

  /// How many values it has at another rate.
  std::int64_t length_at(std::int64_t new_rate) const { return (frames * new_rate + rate - 1) / rate; }
};

/// Throws for a file that is empty, truncated or beyond a limit.
Clip measure_clip(const std::filesystem::path& path);

/// Values [first, first + count) of the whole clip at `rate`. Decodes only those, and a little around them.
Waveform read_window(const std::filesystem::path& path, const Clip& clip, std::int64_t rate,
                     std::int64_t first, std::int64_t count);

}  // namespace bitgauge::data
