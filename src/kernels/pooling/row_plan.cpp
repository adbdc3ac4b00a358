#include "kernels/pooling/row_plan.h"

#include <algorithm>

namespace bitgauge::pooling {
namespace {

constexpr std::int64_t tile_elements = 4096;
/// Longer bands would leave threads without work.
constexpr std::int64_t longest_band = 64;

/// The positions in the result are relative to the first of `targets` and its first source.
std::vector<Band> bands_of(const Axis& axis, Window targets) {
  const std::int64_t origin = axis.window(targets.begin).begin;
  std::vector<Band> bands;
  bands.reserve(std::min(targets.length(), 2 * axis.source));
  for (std::int64_t i = 0; i < targets.length(); ++i) {
    const Window window = axis.window(targets.begin + i);
    const Window sources{window.begin - origin, window.end - origin};
    if (!bands.empty() && bands.back().sources == sources && bands.back().targets.length() < longest_band) {
      ++bands.back().targets.end;
    } else {
      bands.push_back({{i, i + 1}, sources});
    }
  }
  return bands;
}

std::vector<double> weights_of(const Axis& axis, bool backward) {
  std::vector<double> weights(backward ? axis.source : 0);
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = 1.0 / axis.fan_out(i);
  return weights;
}

std::int64_t tile_width_of(const Job& job) {
  const std::int64_t row = std::max(job.width.source, job.width.target) * job.inner.source;
  const std::int64_t tiles = (row - 1) / tile_elements + 1;
  return (job.width.target - 1) / tiles + 1;
}

}  // namespace

RowPlan::RowPlan(const Job& job)
    : job(job),
      depth_bands(bands_of(job.depth, {0, job.depth.target})),
      height_bands(bands_of(job.height, {0, job.height.target})),
      depth_weights(weights_of(job.depth, job.backward)),
      height_weights(weights_of(job.height, job.backward)),
      tile_width(tile_width_of(job)) {}

Tile RowPlan::tile(std::int64_t index) const {
  const Window targets{index * tile_width, std::min((index + 1) * tile_width, job.width.target)};
  const Window sources{job.width.window(targets.begin).begin, job.width.window(targets.end - 1).end};
  return {targets, sources, bands_of(job.width, targets)};
}

std::array<std::int64_t, 5> RowPlan::loops() const {
  return {(job.width.target - 1) / tile_width + 1, job.batch.target, job.planes.target,
          std::ssize(depth_bands), std::ssize(height_bands)};
}

}  // namespace bitgauge::pooling
