// The search for each block's scale and zero point.
#pragma once

#include "formats/format.h"
#include "formats/matrix.h"

namespace bitgauge::formats {

/// Each column of `weights` is one block, and gets an entry of `scales` and of `zero_points`. They leave the
/// least squared error, where `costs` has a factor for each row. Every scale is a positive float16.
void fit_block_ranges(Matrix<const float> weights, const float* costs, const BlockFormat& format,
                      float* scales, float* zero_points);

}  // namespace bitgauge::formats
