// How `pool_by_rows` divides a job: bands of targets that are equal, and tiles along the width.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/pooling/job.h"

namespace bitgauge::pooling {

/// Adjacent targets along one axis with the same window, and so the same values. Most of a gradient is such
/// repetition: it is computed once and copied.
struct Band {
  Window targets;
  Window sources;
};

/// Some adjacent target columns and their sources, few enough for their rows to stay in the cache.
struct Tile {
  Window targets;
  Window sources;
  /// Counted from the tile's first target and first source.
  std::vector<Band> bands;
};

struct RowPlan {
  explicit RowPlan(const Job& job);

  Tile tile(std::int64_t index) const;
  /// The loops over the units of work, outermost first: tile, sample, plane, depth band and height band.
  std::array<std::int64_t, 5> loops() const;

  const Job& job;
  std::vector<Band> depth_bands;
  std::vector<Band> height_bands;
  /// What each source slice and row is multiplied by going backward. Going forward these are empty.
  std::vector<double> depth_weights;
  std::vector<double> height_weights;
  std::int64_t tile_width;
};

/// Whether the values of a row, inner channels included, are adjacent in memory.
constexpr bool is_dense_row(std::int64_t columns, std::int64_t stride, std::int64_t inner,
                            std::int64_t inner_stride) {
  return (columns == 1 || stride == inner) && (inner == 1 || inner_stride == 1);
}

}  // namespace bitgauge::pooling
