// What a decoder's configuration files say of how it is run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace bitgauge::drivers {

struct Prompt {
  /// What the decoder is given before it writes.
  std::vector<std::int64_t> tokens;
  /// If there are any, the decoder chooses the second token from these, as Whisper does its language.
  std::vector<std::int64_t> languages;
  std::vector<std::int64_t> ends;
  /// The most tokens that the decoder has positions for.
  std::optional<std::int64_t> room;
};

/// Throws if no file names the first token.
Prompt read_prompt(const std::filesystem::path& configuration);

/// The most tokens that a decoder has positions for.
std::optional<std::int64_t> read_room(const std::filesystem::path& configuration);

/// The numbers in one head of attention, which onnxruntime-genai's models leave open.
std::optional<std::int64_t> read_head_size(const std::filesystem::path& configuration);

}  // namespace bitgauge::drivers
