// Weights that training has rounded in groups, as blocks with those very scales and zero points.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/filters.h"
#include "formats/format.h"

namespace bitgauge::formats {

/// A weight is (level - zero point) · scale, with levels and whole zero points from 0 to 2^bits - 1.
struct TrainedGrid {
  /// 4 or 8.
  int bits;
  std::int64_t filters;
  /// For each filter, for each of its equal groups.
  std::span<const float> scales;
  std::span<const float> zero_points;
};

struct TrainedBlocks {
  BlockFormat format;
  std::string bytes;
};

/// Nothing unless every float of `weight` lies exactly on the grid, and its groups are made of whole blocks.
std::optional<TrainedBlocks> store_on_grid(std::string_view weight, const FilterLayout& layout,
                                           const TrainedGrid& grid);

}  // namespace bitgauge::formats
