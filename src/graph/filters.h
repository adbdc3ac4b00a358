#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "graph/constant.h"

namespace bitgauge::graph {

/// A layer's weight seen as a filter for each output channel. A filter has `taps` values in a row for each of
/// the `span` input channels that it reads.
struct FilterLayout {
  /// `axis` is that of the output channels, 0 or 1. A number of groups that does not divide them counts as 1.
  FilterLayout(const Dims& shape, int axis, std::int64_t groups)
      : axis(axis),
        filters(shape[axis]),
        span(shape[1 - axis]),
        taps(contiguous_strides(shape)[1]),
        groups(axis == 0 && groups > 0 && filters % groups == 0 ? groups : 1) {}

  std::int64_t size() const { return span * taps; }
  std::int64_t inputs() const { return span * groups; }
  std::int64_t first_input(std::int64_t filter) const { return filter / (filters / groups) * span; }

  /// Calls `body(position in the filter, position in the weight)` for each of a filter's values.
  template <class Body>
  void for_each(std::int64_t filter, const Body& body) const {
    if (axis == 0) {
      for (std::int64_t at = 0; at < size(); ++at) body(at, filter * size() + at);
      return;
    }
    for (std::int64_t input = 0; input < span; ++input) {
      for (std::int64_t tap = 0; tap < taps; ++tap)
        body(input * taps + tap, (input * filters + filter) * taps + tap);
    }
  }

  /// Calls `body(value, filter, input channel)` for each value, in the order of memory.
  template <class Value, class Body>
  void for_all(std::span<Value> values, const Body& body) const {
    const std::int64_t rows = axis == 0 ? filters : span;
    const std::int64_t columns = axis == 0 ? span : filters;
    for (std::int64_t row = 0, at = 0; row < rows; ++row) {
      const std::int64_t first = axis == 0 ? first_input(row) : 0;
      for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t tap = 0; tap < taps; ++tap)
          body(values[at++], axis == 0 ? row : column, axis == 0 ? first + column : row);
      }
    }
  }

  int axis;
  std::int64_t filters;
  std::int64_t span;
  std::int64_t taps;
  std::int64_t groups;
};

}  // namespace bitgauge::graph
