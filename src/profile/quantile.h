#pragma once

#include <algorithm>
#include <vector>

namespace bitgauge::profiling {

/// Interpolates between neighbours, as NumPy does. `values` must not be empty.
template <class T>
T quantile(std::vector<T> values, double share) {
  std::ranges::sort(values);
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const T above = values[std::min(below + 1, values.size() - 1)];
  return values[below] + (above - values[below]) * (position - static_cast<double>(below));
}

}  // namespace bitgauge::profiling
