#include "formats/trained_blocks.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/low_bit_scalar.h"
#include "formats/blocks.h"
#include "formats/packing.h"

namespace bitgauge::formats {
namespace {

using Part = BlockWeight::Part;

/// For a filter that is one group, whose last block is filled up.
constexpr int block_of_whole_filters = 64;

BlockFormat format_for(const TrainedGrid& grid, std::int64_t group, std::int64_t size) {
  const auto dividing = static_cast<int>(std::gcd<std::int64_t>(group, largest_block));
  const auto is_half = [](float scale) { return static_cast<float>(Float16(scale)) == scale; };
  return {
      .bits = grid.bits,
      .block = group == size ? std::max(dividing, block_of_whole_filters) : dividing,
      .is_affine = grid.bits == 8 && std::ranges::count(grid.zero_points, 128) < std::ssize(grid.zero_points),
      .has_wide_scales = !std::ranges::all_of(grid.scales, is_half)};
}

}  // namespace

std::optional<TrainedBlocks> store_on_grid(std::string_view weight, const FilterLayout& layout,
                                           const TrainedGrid& grid) {
  const std::int64_t size = layout.size();
  const std::int64_t groups = std::ssize(grid.scales) / layout.filters;
  if (grid.filters != layout.filters || groups == 0 || size % groups != 0) return std::nullopt;
  const std::int64_t group = size / groups;
  // It is the rounding of training itself that must leave each weight as it is.
  const low_bit::scalar::Formulas<float> training{{.highest = static_cast<float>((1 << grid.bits) - 1)}};
  const auto level_of = [&](std::int64_t filter, std::int64_t input) -> std::optional<float> {
    const std::int64_t at = filter * groups + input / group;
    const auto step = training.step_of(grid.scales[at], grid.zero_points[at], false);
    const float value = float_at(weight, position_of(layout, filter, input));
    if (value == 0) return step.zero;
    if (training.round(value, step).value != value) return std::nullopt;
    return std::nearbyint(value * step.inverse) + step.zero;
  };
  // Most grids are those of other weights.
  for (std::int64_t input = 0; input < size; ++input) {
    if (!level_of(0, input)) return std::nullopt;
  }

  const BlockWeight stored(format_for(grid, group, size), layout);
  const BlockFormat& format = stored.format;
  if (!is_valid(format)) return std::nullopt;
  std::string bytes(stored.bytes(), 0);
  for (std::int64_t filter = 0; filter < layout.filters; ++filter) {
    const auto row_of = [&](Part part) {
      return bytes.data() + stored.start_of(part) + filter * stored.row_bytes(part);
    };
    for (std::int64_t block = 0; block < stored.blocks(); ++block) {
      const std::int64_t at = filter * groups + block * format.block / group;
      const Float16 half(grid.scales[at]);
      if (format.has_wide_scales)
        std::memcpy(row_of(Part::scales) + block * sizeof(float), &grid.scales[at], sizeof(float));
      if (!format.has_wide_scales)
        std::memcpy(row_of(Part::scales) + block * sizeof half, &half, sizeof half);
      if (format.has_zero_points())
        put_level(row_of(Part::zero_points), block, format.bits, grid.zero_points[at]);
      for (std::int64_t input = block * format.block; input < (block + 1) * format.block; ++input) {
        const std::optional<float> level = input < size ? level_of(filter, input) : grid.zero_points[at];
        if (!level) return std::nullopt;
        put_level(row_of(Part::integers), input, format.bits, *level);
      }
    }
  }
  return TrainedBlocks{format, std::move(bytes)};
}

}  // namespace bitgauge::formats
