#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "data/images/image.h"

namespace bitgauge::data {

/// Red, green and blue for each index.
using Palette = std::array<std::array<std::uint8_t, 3>, 256>;

inline Image colours_of(const Image& indices, const Palette& palette) {
  Image rgb(indices.size(), 3);
  for (std::int64_t y = 0; y < indices.size().height; ++y) {
    for (std::int64_t x = 0; x < indices.size().width; ++x)
      std::ranges::copy(palette[indices.row(y)[x]], rgb.row(y) + 3 * x);
  }
  return rgb;
}

}  // namespace bitgauge::data
