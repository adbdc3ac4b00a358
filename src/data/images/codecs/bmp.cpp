// BMP has no small library of its own, and is little more than rows of pixels behind a header.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "data/images/codecs/decoder.h"
#include "data/images/codecs/palette.h"

namespace bitgauge::data {
namespace {

constexpr std::int64_t file_header_bytes = 14;
/// The oldest header, that of OS/2, has sizes of 16 bits and colours of three bytes.
constexpr std::int64_t oldest_header_bytes = 12;
constexpr std::int64_t usual_header_bytes = 40;

namespace compression {
constexpr std::uint32_t none = 0;
constexpr std::uint32_t runs_of_8_bits = 1;
constexpr std::uint32_t runs_of_4_bits = 2;
constexpr std::uint32_t masks = 3;
}  // namespace compression

/// Pixel `x` of a row of indices of `bits` each.
std::uint8_t index_at(std::string_view row, std::int64_t x, int bits) {
  return static_cast<std::uint8_t>(row[x * bits / 8]) >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
}

class Bitmap {
 public:
  Bitmap(std::string_view bytes, const std::string& name)
      : bytes_(bytes), name_(name), start_(number(10, 4)), header_bytes_(number(file_header_bytes, 4)) {
    if (header_bytes_ == oldest_header_bytes) {
      size_ = {number(20, 2), number(18, 2)};
      bits_ = static_cast<int>(number(24, 2));
    } else if (header_bytes_ >= usual_header_bytes) {
      size_ = {static_cast<std::int32_t>(number(22, 4)), static_cast<std::int32_t>(number(18, 4))};
      bits_ = static_cast<int>(number(28, 2));
      compression_ = number(30, 4);
      colours_ = number(46, 4);
    } else {
      refuse(fmt::format("no version has a header of {} bytes", header_bytes_));
    }
    bottom_up_ = size_.height > 0;
    size_.height = std::abs(size_.height);
    check_pixel_count(size_, name);
  }

  Orientation orientation() const { return {.flip_rows = bottom_up_}; }

  Image pixels() const {
    if ((bits_ == 16 || bits_ == 24 || bits_ == 32) &&
        (compression_ == compression::none || compression_ == compression::masks)) {
      return masked_colours();
    }
    const bool plain = compression_ == compression::none && bits_ > 0 && 8 % bits_ == 0;
    const bool runs = (compression_ == compression::runs_of_8_bits && bits_ == 8) ||
                      (compression_ == compression::runs_of_4_bits && bits_ == 4);
    if (!plain && !runs)
      refuse(fmt::format("compression {} with {} bits for a pixel is not supported", compression_, bits_));

    const std::int64_t entry_bytes = header_bytes_ == oldest_header_bytes ? 3 : 4;
    const std::int64_t count = colours_ > 0 ? colours_ : 1 << bits_;
    const std::int64_t first_entry = file_header_bytes + header_bytes_;
    Palette palette{};
    for (std::int64_t i = 0; i < std::min(count, std::ssize(palette)); ++i)
      std::ranges::reverse_copy(part(first_entry + i * entry_bytes, 3), palette[i].begin());
    // Some writers forget the palette when they say where the pixels start.
    const std::int64_t start = start_ <= first_entry ? first_entry + count * entry_bytes : start_;
    return colours_of(plain ? plain_indices(start) : run_indices(start), palette);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const { refuse_image("BMP", name_, cause); }

  std::string_view part(std::int64_t offset, std::int64_t count) const {
    if (offset + count > std::ssize(bytes_)) refuse(truncated);
    return bytes_.substr(offset, count);
  }
  std::uint32_t number(std::int64_t offset, int count) const { return little_endian(part(offset, count)); }

  /// Rows start at multiples of four bytes.
  std::string_view row(std::int64_t start, std::int64_t y) const {
    const std::int64_t row_bits = size_.width * bits_;
    return part(start + y * ((row_bits + 31) / 32 * 4), (row_bits + 7) / 8);
  }

  Image masked_colours() const {
    std::array<std::uint32_t, 3> masks{0xFF0000, 0xFF00, 0xFF};
    if (bits_ == 16) masks = {0x7C00, 0x3E0, 0x1F};
    std::int64_t first_free = file_header_bytes + header_bytes_;
    if (compression_ == compression::masks) {
      constexpr std::int64_t at = file_header_bytes + usual_header_bytes;
      const std::array given{number(at, 4), number(at + 4, 4), number(at + 8, 4)};
      if (std::ranges::count(given, 0) == 0) masks = given;
      first_free = std::max(first_free, at + 12);
    }
    const int pixel_bytes = bits_ / 8;
    Image image(size_, 3);
    for (std::int64_t y = 0; y < size_.height; ++y) {
      const std::string_view from = row(std::max(start_, first_free), y);
      std::uint8_t* to = image.row(y);
      for (std::int64_t x = 0; x < size_.width; ++x) {
        const std::uint32_t pixel = little_endian(from.substr(x * pixel_bytes, pixel_bytes));
        for (const std::uint32_t mask : masks) {
          const int shift = std::countr_zero(mask);
          const std::uint64_t value = (pixel & mask) >> shift;
          *to++ = mask >> shift == 255 ? value : value * 255 / (mask >> shift);
        }
      }
    }
    return image;
  }

  Image plain_indices(std::int64_t start) const {
    Image indices(size_, 1);
    for (std::int64_t y = 0; y < size_.height; ++y) {
      const std::string_view from = row(start, y);
      for (std::int64_t x = 0; x < size_.width; ++x) indices.row(y)[x] = index_at(from, x, bits_);
    }
    return indices;
  }

  /// Pairs of a count and a byte to repeat. After a count of 0 the byte is one of the three commands, or else
  /// the number of plain pixels that follow.
  Image run_indices(std::int64_t at) const {
    enum Command : std::uint8_t { end_row, end_image, jump };
    Image indices(size_, 1);
    indices.fill(0);
    std::int64_t x = 0;
    std::int64_t y = 0;
    const auto take = [&](std::int64_t count) { return part((at += count) - count, count); };
    const auto put = [&](std::uint8_t index) {
      if (x < size_.width) indices.row(y)[x++] = index;
    };
    while (y < size_.height - 1 || (y < size_.height && x < size_.width)) {
      const std::int64_t count = little_endian(take(1));
      const std::string_view byte = take(1);
      const std::int64_t value = little_endian(byte);
      if (count > 0) {
        for (std::int64_t i = 0; i < count; ++i) put(index_at(byte, i % (8 / bits_), bits_));
      } else if (value == end_row) {
        x = 0;
        ++y;
      } else if (value == end_image) {
        break;
      } else if (value == jump) {
        x += little_endian(take(1));
        y += little_endian(take(1));
      } else {
        const std::string_view plain = take((value * bits_ + 15) / 16 * 2);
        for (std::int64_t i = 0; i < value; ++i) put(index_at(plain, i, bits_));
      }
    }
    return indices;
  }

  std::string_view bytes_;
  const std::string& name_;
  std::int64_t start_;
  std::int64_t header_bytes_;
  Size size_;
  bool bottom_up_ = true;
  int bits_ = 0;
  std::uint32_t compression_ = compression::none;
  std::int64_t colours_ = 0;
};

}  // namespace

Image decode_bmp(std::string_view bytes, const std::string& name, const ChooseRegion& choose) {
  const Bitmap bitmap(bytes, name);
  return chosen_part(bitmap.pixels(), bitmap.orientation(), choose);
}

}  // namespace bitgauge::data
