// The errors in each channel of long rows, in float64.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace bitgauge::kernels {

/// Not finite unless all values are.
double sum_of(std::span<const float> values);

/// A row, what became of it, and a number for each that all its values lose.
struct RowPair {
  const float* theirs;
  const float* ours;
  double their_shift;
  double our_shift;
};

struct RowErrors {
  explicit RowErrors(std::size_t channels) : first(channels), second(channels), noise(channels) {}

  /// For each channel: the sums of their distances from its centre, of the squares of those, and of the
  /// squared errors.
  std::vector<double> first;
  std::vector<double> second;
  std::vector<double> noise;
  /// Of the values as they are, over all channels.
  double product = 0;
  double their_square = 0;
  double our_square = 0;
};

/// The rows and `centres` have a value for each channel. Several rows at once are faster than one by one.
void add_row_errors(std::span<const RowPair> rows, std::span<const double> centres, RowErrors& sums);

}  // namespace bitgauge::kernels
