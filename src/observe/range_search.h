// From a sketch to the range to quantize.
#pragma once

#include "core/range.h"
#include "observe/sketch.h"

namespace bitgauge::observe {

/// Throws ValueError for levels or a percentile out of bounds.
void check(const RangeOptions& options);

/// The interval from `min` to `max`, widened to hold zero and, if asked, to be symmetric.
Range enclose(double min, double max, bool symmetric);

/// The range is [0, 0] only if the sketch holds nothing but zeros.
Range search_range(const Sketch& sketch, const RangeOptions& options);

}  // namespace bitgauge::observe
