#include "data/sound/clip.h"

#include <soxr.h>

#include <algorithm>
#include <mutex>

#include "core/fail.h"
#include "data/size_limits.h"
#include "data/sound/decoder.h"

namespace bitgauge::data {
namespace {

/// Decoded on both sides of a window, so that the resampler's filter and a lossy decoder have settled. Whole
/// seconds begin on a value at both rates.
constexpr std::int64_t margin_seconds = 1;

/// At librosa's default quality.
Waveform resample(const Waveform& from, const Clip& part, std::int64_t rate, const std::string& name) {
  Waveform to(part.length_at(rate));
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  // libsoxr has global tables, which it guards only if it was built with OpenMP.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const soxr_error_t error =
          soxr_oneshot(static_cast<double>(part.rate), static_cast<double>(rate), 1, from.data(), from.size(),
                       nullptr, to.data(), to.size(), nullptr, nullptr, &quality, nullptr)) {
    fail("cannot resample {} to {} Hz: {}", name, rate, error);
  }
  return to;
}

}  // namespace

Clip measure_clip(const std::filesystem::path& path) {
  SoundFile file(path);
  const Clip clip{.frames = file.count_frames(), .rate = file.rate()};
  if (clip.frames > limits::clip_hours * 3600 * clip.rate) {
    fail("{} lasts longer than the limit of {} hours", file.name(), limits::clip_hours);
  }
  return clip;
}

Waveform read_window(const std::filesystem::path& path, const Clip& clip, std::int64_t rate,
                     std::int64_t first, std::int64_t count) {
  const std::int64_t from_second = std::max<std::int64_t>(first / rate - margin_seconds, 0);
  const std::int64_t to_second = (first + count + rate - 1) / rate + margin_seconds;
  const Clip part{.frames = std::min(to_second * clip.rate, clip.frames) - from_second * clip.rate,
                  .rate = clip.rate};
  SoundFile file(path);
  Waveform values = file.read(from_second * clip.rate, part.frames);
  if (clip.rate != rate) values = resample(values, part, rate, file.name());
  const auto start = values.begin() + (first - from_second * rate);
  return {start, start + count};
}

}  // namespace bitgauge::data
