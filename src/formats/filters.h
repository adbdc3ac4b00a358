#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/array.h"

namespace bitgauge::formats {

/// A layer's weight seen as a filter for each output channel. A filter has `taps` values in a row for each of
/// the `span` input channels that it reads. The weight must not be empty.
struct FilterLayout {
  /// [filters..., inputs, taps...], where the inputs are on `input_axis`. A number of groups that does not
  /// divide the filters counts as 1.
  static FilterLayout by_rows(const Dims& shape, int input_axis, std::int64_t groups = 1) {
    FilterLayout layout{.scale_shape = shape, .span = shape[input_axis]};
    layout.taps = contiguous_strides(shape)[input_axis];
    layout.filters = element_count(shape) / layout.size();
    if (groups > 0 && layout.filters % groups == 0) layout.groups = groups;
    for (int axis = input_axis; axis < shape.size(); ++axis) layout.scale_shape[axis] = 1;
    layout.axis = std::max(input_axis - 1, 0);
    return layout;
  }

  /// [stacks..., inputs, filters, taps...], where the inputs are on `input_axis`.
  static FilterLayout by_columns(const Dims& shape, int input_axis) {
    FilterLayout layout{.scale_shape = shape, .axis = input_axis + 1, .span = shape[input_axis]};
    layout.columns = shape[layout.axis];
    layout.taps = contiguous_strides(shape)[layout.axis];
    layout.filters = element_count(shape) / layout.size();
    for (int axis = input_axis; axis < shape.size(); ++axis) {
      if (axis != layout.axis) layout.scale_shape[axis] = 1;
    }
    return layout;
  }

  std::int64_t size() const { return span * taps; }
  std::int64_t inputs() const { return span * groups; }
  std::int64_t first_input(std::int64_t filter) const { return filter / (filters / groups) * span; }

  /// Calls `body(position in the filter, position in the weight)` for each of a filter's values.
  template <class Body>
  void for_each(std::int64_t filter, const Body& body) const {
    const std::int64_t first = filter / columns * columns * size() + filter % columns * taps;
    for (std::int64_t input = 0; input < span; ++input) {
      for (std::int64_t tap = 0; tap < taps; ++tap)
        body(input * taps + tap, first + input * columns * taps + tap);
    }
  }

  /// Calls `body(value, filter, input channel)` for each value, in the order of memory.
  template <class Value, class Body>
  void for_all(std::span<Value> values, const Body& body) const {
    for (std::int64_t first = 0, at = 0; first < filters; first += columns) {
      const std::int64_t offset = first_input(first);
      for (std::int64_t input = 0; input < span; ++input) {
        for (std::int64_t column = 0; column < columns; ++column) {
          for (std::int64_t tap = 0; tap < taps; ++tap) body(values[at++], first + column, offset + input);
        }
      }
    }
  }

  /// Calls `body(index, values)` for each filter in turn.
  template <class Body>
  void for_each_filter(const Floats& weight, const Body& body) const {
    if (columns == 1) {
      for (std::int64_t index = 0; index < filters; ++index)
        body(index, std::span(weight.values).subspan(index * size(), size()));
      return;
    }
    // Neighbouring columns share their cache lines, so they are gathered together.
    constexpr std::int64_t together = 16;
    std::vector<float> tile(std::min(together, columns) * size());
    for (std::int64_t first = 0, count = 0; first < filters; first += count) {
      count = std::min(together, columns - first % columns);
      for_each(first, [&](std::int64_t at, std::int64_t flat) {
        for (std::int64_t k = 0; k < count; ++k) tile[k * size() + at] = weight.values[flat + k * taps];
      });
      for (std::int64_t k = 0; k < count; ++k)
        body(first + k, std::span<const float>(tile).subspan(k * size(), size()));
    }
  }

  bool operator==(const FilterLayout&) const = default;

  /// The shape in which one number for each filter broadcasts against the weight.
  Dims scale_shape;
  /// The last axis along which filters differ. In a Conv or a matrix it is the only one.
  int axis = 0;
  std::int64_t filters = 1;
  std::int64_t span = 1;
  std::int64_t taps = 1;
  std::int64_t groups = 1;
  /// How many filters are interleaved in memory.
  std::int64_t columns = 1;
};

}  // namespace bitgauge::formats
