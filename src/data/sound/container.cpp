#include "data/sound/container.h"

#include <algorithm>
#include <numeric>

namespace bitgauge::data {
namespace {

std::int64_t append_byte(std::int64_t number, unsigned char byte) { return number << 8 | byte; }

/// Of up to 7 bytes.
std::int64_t big_endian(const std::string& bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), std::int64_t{0}, append_byte);
}

std::int64_t little_endian(const std::string& bytes) {
  return std::accumulate(bytes.rbegin(), bytes.rend(), std::int64_t{0}, append_byte);
}

/// A program that writes to a pipe cannot go back to fill in the length. sox leaves a little under 2 GiB in
/// its place, arecord 2 GiB, and ffmpeg a little under 4 GiB.
bool is_placeholder(std::int64_t length) {
  return (length >= 0x7FFF'0000 && length <= 0x8000'0000) || length >= 0xFFFF'0000;
}

bool wav_is_cut_short(File& file) {
  // Real files have a handful before the sound. A file of zeros would have one for every 8 bytes.
  constexpr int most_chunks = 1'000;
  std::int64_t long_length = 0;
  std::int64_t offset = 12;
  for (int chunk = 0; chunk < most_chunks && offset + 8 <= file.size(); ++chunk) {
    const std::string kind = file.read_text(offset, 4);
    const std::int64_t length = little_endian(file.read_text(offset + 4, 4));
    offset += 8;
    // RF64, which is WAV for more than 4 GiB, has its length here and a placeholder in the usual place.
    if (kind == "ds64") long_length = little_endian(file.read_text(offset + 8, 7));
    if (kind == "data") return (is_placeholder(length) ? long_length : length) > file.size() - offset;
    offset += length + length % 2;
  }
  return false;
}

/// Ogg states no length, and recorders often leave out the mark of the end. But pages are written whole.
bool ogg_is_cut_short(File& file) {
  constexpr std::size_t header_bytes = 27;
  constexpr std::int64_t longest_page = header_bytes + 255 + 255 * 255;
  const std::string tail =
      file.read_text(std::max<std::int64_t>(file.size() - longest_page, 0), longest_page);
  const std::size_t start = tail.rfind(std::string_view("OggS\0", 5));
  if (start == std::string::npos) return false;
  const std::string_view page = std::string_view(tail).substr(start);
  if (page.size() < header_bytes) return true;
  const std::size_t segments = static_cast<unsigned char>(page[header_bytes - 1]);
  std::size_t length = header_bytes + segments;
  for (const unsigned char segment : page.substr(header_bytes, segments)) length += segment;
  return length > page.size();
}

/// Where the ID3 tag at the start ends, or 0.
std::int64_t after_tag(File& file) {
  constexpr std::int64_t header_bytes = 10;
  if (file.read_text(0, 3) != "ID3") return 0;
  std::int64_t length = 0;
  for (const unsigned char digit : file.read_text(6, 4)) length = length << 7 | digit;
  return header_bytes + length;
}

/// Only a Xing header states the length.
bool mp3_is_cut_short(File& file) {
  // The Xing header follows the first frame's header and side information, which take up to 38 bytes.
  constexpr std::int64_t reach = 42;
  constexpr std::int64_t has_frames = 1;
  constexpr std::int64_t has_bytes = 2;
  const std::int64_t start = after_tag(file);
  const std::string frame = file.read_text(start, reach);
  const std::size_t mark = std::min(frame.find("Xing"), frame.find("Info"));
  if (!frame.starts_with('\xFF') || mark == std::string::npos) return start > file.size();
  const auto field = [&](std::int64_t index) {
    return big_endian(file.read_text(start + static_cast<std::int64_t>(mark) + 4 * index, 4));
  };
  // Some encoders count the tags too, so this compares with the whole file.
  return (field(1) & has_bytes) != 0 && field((field(1) & has_frames) != 0 ? 3 : 2) > file.size();
}

}  // namespace

bool is_cut_short(File& file) {
  const std::string mark = file.read_text(0, 4);
  if (mark == "RIFF" || mark == "RF64") return wav_is_cut_short(file);
  return mark == "OggS" ? ogg_is_cut_short(file) : mp3_is_cut_short(file);
}

bool is_mp3(File& file, bool is_named_mp3) {
  const std::string mark = file.read_text(after_tag(file), 4);
  const bool is_other = mark == "RIFF" || mark == "RF64" || mark == "OggS" || mark == "fLaC";
  return mark.starts_with('\xFF') || (is_named_mp3 && !is_other);
}

}  // namespace bitgauge::data
