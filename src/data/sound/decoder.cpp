#include "data/sound/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "data/file.h"
#include "data/size_limits.h"
#include "data/sound/container.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

constexpr auto suffixes = std::to_array<std::string_view>({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"});
constexpr auto unsupported_suffixes =
    std::to_array<std::string_view>({".m4a", ".m4b", ".mp4", ".aac", ".wma", ".amr", ".webm"});

/// The values that are decoded at once. libsndfile allows 1,024 channels.
constexpr int block_values = 16'384;

}  // namespace

bool is_sound(std::string_view start, std::string_view lower_case_suffix) {
  const auto holds = [&](std::size_t offset, std::string_view mark) {
    return start.size() >= offset && start.substr(offset).starts_with(mark);
  };
  return std::ranges::count(suffixes, lower_case_suffix) > 0 || holds(8, "WAVE") || holds(0, "fLaC") ||
         (holds(0, "OggS") && (holds(28, "\x01vor") || holds(28, "Opus")));
}

bool is_unsupported_sound(std::string_view lower_case_suffix) {
  return std::ranges::count(unsupported_suffixes, lower_case_suffix) > 0;
}

void refuse_unsupported_sound(const std::filesystem::path& path) {
  fail("cannot read {}: sound must be WAV, FLAC, Ogg or MP3; convert it, as with ffmpeg -i FILE NEW.flac",
       quote(path.string()));
}

SoundFile::SoundFile(const std::filesystem::path& path) : block_(block_values) {
  File file(path);
  name_ = file.name();
  if (file.size() == 0) fail("{} is empty", name_);
  if (is_cut_short(file)) fail("{} is truncated", name_);
  const bool is_named_mp3 = lower_case(path.extension().string()) == ".mp3";
  codec_ = is_mp3(file, is_named_mp3) ? open_with_mpg123(path) : open_with_libsndfile(path);
  if (!codec_) fail("{} is truncated, damaged, or not WAV, FLAC, Ogg or MP3", name_);
  if (rate() < limits::lowest_rate || rate() > limits::highest_rate) {
    fail("{} has a rate of {} Hz, but the limits are {} and {} Hz", name_, rate(), limits::lowest_rate,
         limits::highest_rate);
  }
}

std::int64_t SoundFile::decode(std::int64_t count) {
  const std::int64_t frames = std::min<std::int64_t>(count, block_values / codec_->channels());
  return codec_->decode(std::span(block_).first(frames * codec_->channels()));
}

std::int64_t SoundFile::count_frames() {
  const std::optional<std::int64_t> stated = codec_->frames();
  std::int64_t count = stated.value_or(0);
  if (!stated) {
    while (const std::int64_t more = decode(block_values)) {
      if (more < 0) fail("{} is truncated or damaged", name_);
      count += more;
    }
  } else if (count > 0 && (!codec_->seek(count - 1) || decode(1) != 1)) {
    fail("{} is truncated", name_);
  }
  if (count == 0) fail("{} holds no sound", name_);
  return count;
}

std::vector<float> SoundFile::read(std::int64_t first, std::int64_t count) {
  std::vector<float> mono;
  mono.reserve(count);
  const int channels = codec_->channels();
  const auto second = [&] { return (first + std::ssize(mono)) / rate(); };
  const auto require = [&](bool success) {
    if (!success) fail("{} is damaged: it cannot be decoded after {} s", name_, second());
  };
  require(first == 0 || codec_->seek(first));
  while (std::ssize(mono) < count) {
    const std::int64_t frames = decode(count - std::ssize(mono));
    require(frames > 0);
    for (const float* frame = block_.data(); frame < block_.data() + frames * channels; frame += channels) {
      const auto mean = static_cast<float>(std::accumulate(frame, frame + channels, 0.0) / channels);
      if (!std::isfinite(mean)) fail("{} holds a NaN or an infinity after {} s", name_, second());
      mono.push_back(mean);
    }
  }
  return mono;
}

}  // namespace bitgauge::data
