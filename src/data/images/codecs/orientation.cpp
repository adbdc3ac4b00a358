#include "data/images/codecs/orientation.h"

#include <algorithm>
#include <utility>

namespace bitgauge::data {

Orientation Orientation::from_code(std::size_t code) {
  return {.flip_rows = code == 3 || code == 4 || code == 6 || code == 7,
          .flip_columns = code == 2 || code == 3 || code == 7 || code == 8,
          .transpose = code >= 5 && code <= 8};
}

Orientation Orientation::from_exif(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return {};
  const auto number = [&](std::size_t offset, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<std::uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t long_type = 4;
  constexpr std::size_t entry_bytes = 12;
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0, count = number(directory, 2); i < count; ++i) {
    const std::size_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    return from_code(number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2));
  }
  return {};
}

Size Orientation::upright_size(Size stored) const {
  return transpose ? Size{stored.width, stored.height} : stored;
}

Region Orientation::stored_region(Region upright, Size stored) const {
  Region region = transpose ? Region{upright.columns, upright.rows} : upright;
  if (flip_rows) region.rows.first = stored.height - region.rows.end();
  if (flip_columns) region.columns.first = stored.width - region.columns.end();
  return region;
}

Image Orientation::make_upright(Image stored) const {
  if (!flip_rows && !flip_columns && !transpose) return stored;
  const auto [height, width] = stored.size();
  const int channels = stored.channels();
  Image upright(upright_size(stored.size()), channels);
  // In bands of columns, so that the rows that a transposition writes stay in the cache.
  constexpr std::int64_t band = 64;
  for (std::int64_t left = 0; left < width; left += band) {
    for (std::int64_t y = 0; y < height; ++y) {
      const std::uint8_t* row = stored.row(flip_rows ? height - 1 - y : y);
      for (std::int64_t x = left; x < std::min(left + band, width); ++x) {
        const std::uint8_t* from = row + (flip_columns ? width - 1 - x : x) * channels;
        std::uint8_t* to = transpose ? upright.row(x) + y * channels : upright.row(y) + x * channels;
        for (int channel = 0; channel < channels; ++channel) to[channel] = from[channel];
      }
    }
  }
  return upright;
}

}  // namespace bitgauge::data
