#include "evaluate/kinds/spectrogram.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/matrix.h"

namespace bitgauge::evaluation {
namespace {

/// 10 to 30 milliseconds at the usual rates.
constexpr std::int64_t window = 512;
constexpr std::int64_t hop = window / 2;
constexpr std::int64_t bands = window / 2;

/// [window][cosines and sines], under a Hann window.
std::vector<float> make_waves() {
  std::vector<float> waves(window * 2 * bands);
  for (std::int64_t time = 0; time < window; ++time) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(time) / window;
    for (std::int64_t band = 0; band < bands; ++band) {
      const double weight = (1 - std::cos(angle)) / window;
      waves[(time * bands + band) * 2] = static_cast<float>(weight * std::cos(angle * band));
      waves[(time * bands + band) * 2 + 1] = static_cast<float>(weight * std::sin(angle * band));
    }
  }
  return waves;
}

}  // namespace

Floats spectrogram(std::span<const float> waveform) {
  static const std::vector<float> waves = make_waves();
  const std::int64_t frames = (std::ssize(waveform) + hop - 1) / hop;
  std::vector<float> windows(window * frames);
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    for (std::int64_t time = 0; time < std::min(window, std::ssize(waveform) - frame * hop); ++time)
      windows[frame * window + time] = waveform[frame * hop + time];
  }
  std::vector<float> parts(frames * 2 * bands);
  formats::add_product({parts.data(), frames, 2 * bands}, {windows.data(), frames, window},
                       {waves.data(), window, 2 * bands});
  Floats loudness{{1, frames, bands}, std::vector<float>(frames * bands)};
  // Loudness grows with about the root of the amplitude.
  for (std::size_t at = 0; at < loudness.values.size(); ++at)
    loudness.values[at] = std::sqrt(std::hypot(parts[2 * at], parts[2 * at + 1]));
  return loudness;
}

}  // namespace bitgauge::evaluation
