// The arithmetic of adaptive pooling's windows. It is all constexpr and needs no library, so that device code
// can use it as it stands.
#pragma once

#include <cstdint>

#include "core/half.h"

namespace bitgauge::pooling {

struct Window {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t length() const { return end - begin; }
  constexpr bool operator==(const Window&) const = default;
};

/// One axis of the tensor that is read, the source, and of the one that is written, the target.
///
/// Lay both over the same interval: a window holds the source cells that overlap a target cell. Overlap is
/// mutual, so the outputs whose windows hold an input are that input's window with the lengths exchanged. The
/// backward pass is therefore the same gathering sum, from the gradient of the output to that of the input.
/// The one difference is whose volume divides: the target's going forward, and each source's going backward.
struct Axis {
  std::int64_t source = 1;
  std::int64_t target = 1;
  std::int64_t source_stride = 0;
  std::int64_t target_stride = 0;

  /// The sources of target `index`. The product of the two lengths must be below 2^63.
  constexpr Window window(std::int64_t index) const {
    return {index * source / target, ((index + 1) * source - 1) / target + 1};
  }
  /// How many targets have source `index` in their window.
  constexpr std::int64_t fan_out(std::int64_t index) const {
    return Axis{target, source}.window(index).length();
  }
  /// No window is longer.
  constexpr std::int64_t longest_window() const { return source / target + (source % target == 0 ? 0 : 2); }
};

/// A pooling of any rank and layout, as six axes. Those that it lacks have length 1.
struct Geometry {
  Axis batch;
  /// The channels, unless they are innermost in memory.
  Axis planes;
  Axis depth;
  Axis height;
  Axis width;
  /// The channels, if they are.
  Axis inner;
  bool backward = false;
};

/// The definition of one result, in float64. `channel` points at the first source of its sample and channel.
template <class T>
constexpr double pooled_value(const Geometry& geometry, const T* channel, std::int64_t d, std::int64_t h,
                              std::int64_t w) {
  const Axis &depth = geometry.depth, &height = geometry.height, &width = geometry.width;
  const Window slices = depth.window(d), rows = height.window(h), columns = width.window(w);
  double sum = 0;
  for (std::int64_t z = slices.begin; z < slices.end; ++z) {
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      const T* row = channel + z * depth.source_stride + y * height.source_stride;
      for (std::int64_t x = columns.begin; x < columns.end; ++x) {
        const double value = static_cast<Accumulate<T>>(row[x * width.source_stride]);
        sum += geometry.backward ? value / (depth.fan_out(z) * height.fan_out(y) * width.fan_out(x)) : value;
      }
    }
  }
  return geometry.backward ? sum : sum / (slices.length() * rows.length() * columns.length());
}

}  // namespace bitgauge::pooling
