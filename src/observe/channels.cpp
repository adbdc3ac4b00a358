#include "observe/channels.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/column_sums.h"

namespace bitgauge::observe {
namespace {

using kernels::add_columns;
using kernels::ColumnSums;

constexpr double unit = 0x1p-48;
/// With values up to the limit, so many squares still fit a sum.
constexpr std::int64_t most_values = std::int64_t{1} << 34;

/// One channel's contiguous values, cut into rows so that the kernel has columns to work on.
void add_plane(const float* values, std::int64_t count, ColumnSums& sums, std::int64_t channel) {
  constexpr std::int64_t width = 8;
  const std::int64_t rows = count < 8 * width ? 0 : count / width;
  add_columns({values + rows * width, count - rows * width, 1, 1}, sums, channel);
  if (rows == 0) return;
  ColumnSums lanes(width);
  add_columns({values, rows, width, width}, lanes, 0);
  for (std::int64_t lane = 0; lane < width; ++lane) {
    sums.min[channel] = std::min(sums.min[channel], lanes.min[lane]);
    sums.max[channel] = std::max(sums.max[channel], lanes.max[lane]);
    sums.sum[channel] += lanes.sum[lane];
    sums.squares[channel] += lanes.squares[lane];
  }
}

ColumnSums measure(const float* values, const ChannelLayout& layout, const Executor& executor) {
  const auto [outer, groups, positions, block] = layout;
  ColumnSums sums(groups * block);
  const std::int64_t parts = part_count(executor, outer * groups * positions * block, 1 << 16);
  if (groups == 1 && block > 1) {
    parallel_parts(executor, block, parts, [&](std::int64_t, std::int64_t begin, std::int64_t end) {
      add_columns({values + begin, outer * positions, end - begin, block}, sums, begin);
    });
    return sums;
  }
  parallel_parts(executor, groups, parts, [&](std::int64_t, std::int64_t begin, std::int64_t end) {
    for (std::int64_t sample = 0; sample < outer; ++sample) {
      for (std::int64_t group = begin; group < end; ++group) {
        const float* const start = values + (sample * groups + group) * positions * block;
        if (block == 1) {
          add_plane(start, positions, sums, group);
        } else {
          add_columns({start, positions, block, block}, sums, group * block);
        }
      }
    }
  });
  return sums;
}

ChannelTotals::Sum to_fixed(double value) { return static_cast<__int128>(value / unit); }
double from_fixed(ChannelTotals::Sum sum) { return static_cast<double>(static_cast<__int128>(sum)) * unit; }

/// The sum within a batch is a float64, whose last bits depend on how samples were batched. Keeping 12 hides
/// that.
float coarse(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return static_cast<float>(std::ldexp(std::nearbyint(std::ldexp(fraction, 12)), exponent - 12));
}

}  // namespace

void ChannelTotals::observe(const float* values, const ChannelLayout& layout, const Executor& executor) {
  ChannelTotals batch{layout.outer * layout.positions};
  if (count < 0 || batch.count == 0 || layout.groups * layout.block == 0) return;
  const ColumnSums sums = measure(values, layout, executor);
  batch.entries.reserve(sums.sum.size());
  for (std::size_t c = 0; c < sums.sum.size(); ++c) {
    if (!std::isfinite(sums.squares[c]) || std::max(-sums.min[c], sums.max[c]) > extreme_limit) {
      *this = {-1};
      return;
    }
    // Adding 0 turns -0 into +0, so that the order of the values cannot show.
    batch.entries.push_back(
        {sums.min[c] + 0.0F, sums.max[c] + 0.0F, to_fixed(sums.sum[c]), to_fixed(sums.squares[c])});
  }
  merge(batch);
}

void ChannelTotals::merge(const ChannelTotals& other) {
  if (other.count == 0) return;
  if (count == 0) {
    *this = other;
    return;
  }
  if (count < 0 || other.count < 0 || other.count > most_values - count ||
      entries.size() != other.entries.size()) {
    *this = {-1};
    return;
  }
  count += other.count;
  for (std::size_t c = 0; c < entries.size(); ++c) {
    entries[c].min = std::min(entries[c].min, other.entries[c].min);
    entries[c].max = std::max(entries[c].max, other.entries[c].max);
    entries[c].sum += other.entries[c].sum;
    entries[c].squares += other.entries[c].squares;
  }
}

std::optional<Channels> ChannelTotals::channels() const {
  if (count <= 0 || count > most_values || entries.empty()) return std::nullopt;
  Channels result;
  for (const auto& [min, max, sum, squares] : entries) {
    if (!(-extreme_limit <= min && min <= max && max <= extreme_limit)) return std::nullopt;
    const double mean = std::clamp<double>(from_fixed(sum) / static_cast<double>(count), min, max);
    const double power = from_fixed(squares) / static_cast<double>(count);
    const double widest = (double{max} - min) * (double{max} - min) / 4;
    const double peak = std::max(-min, max);
    result.push_back({min, max, coarse(mean), coarse(std::clamp(power - mean * mean, 0.0, widest)),
                      peak * peak > coarse(from_fixed(squares)) / 2});
  }
  return result;
}

}  // namespace bitgauge::observe
