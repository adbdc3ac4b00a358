// What a search for a range is asked, and what it answers.
#pragma once

#include "bitgauge/range.h"

namespace bitgauge {

struct RangeOptions {
  RangeMethod method = RangeMethod::mse;
  /// How many integers there are to use, from 2 to 65,536: 256 for 8 bits.
  int levels = 256;
  /// Whether zero stands at the middle level. With an even number of levels the spare one is negative.
  bool symmetric = false;
  /// For `RangeMethod::percentile`: the range runs from percentile 100 - p to percentile p.
  double percentile = 99.99;
};

/// An interval that holds zero. The scale is `(max - min) / (levels - 1)`; if symmetric, `min` is `-max`.
struct Range {
  double min = 0;
  double max = 0;

  bool operator==(const Range&) const = default;
};

}  // namespace bitgauge
