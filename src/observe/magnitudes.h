#pragma once

#include <cstdint>
#include <vector>

#include "observe/sketch.h"

namespace bitgauge::observe {

/// The magnitudes of a sketch's values of one sign, taken as spread evenly within each bin.
/// Each sign is kept apart, so that a huge value on one side cannot swamp the sums of the other.
class Magnitudes {
 public:
  Magnitudes(const Sketch& sketch, bool negative);

  double count() const { return tails_.front().count; }
  double largest() const { return bins_.empty() ? 0 : bins_.back().high; }

  /// How many values are greater than `limit`.
  double count_above(double limit) const;
  /// The smallest magnitude that at most `count` values exceed.
  double limit_leaving(double count) const;
  /// The squared error of clipping at `limit`, summed over the values.
  double clipping_error(double limit) const;
  /// The squared error of rounding to the nearest of 0, `scale`, ..., `steps * scale`, summed over the
  /// values.
  double quantization_error(double scale, int steps) const;

 private:
  /// `low` equals `high` where the exact extremes show that all its values are the same.
  struct Bin {
    double low;
    double high;
    double count;
  };
  /// Sums over a bin and all above it, about that bin's lower edge, so that no term is negative.
  struct Tail {
    double count = 0;
    double distance = 0;
    double squared_distance = 0;

    Tail moved_down(double by) const {
      return {count, distance + by * count, squared_distance + by * (2 * distance + by * count)};
    }
  };

  std::size_t first_above(double limit) const;
  Tail tail_above(double limit) const;

  std::vector<Bin> bins_;
  std::vector<Tail> tails_;            // One more than there are bins.
  std::vector<double> squares_below_;  // The same: the sum of squares in the bins before each.
};

}  // namespace bitgauge::observe
