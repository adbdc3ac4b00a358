#pragma once

#include <cstdint>
#include <span>

#include "formats/filters.h"
#include "formats/format.h"

namespace bitgauge::formats {

/// Rounds a weight that has one scale for each filter.
///
/// Neighbouring pixels are alike, and inputs that come from a Relu share a positive mean, so rounding errors
/// of one sign add up in the output. Rounding a few weights the other way makes the errors of each kernel,
/// and then of the whole filter, sum to less than half a step. This is the criterion of SQuant (Guo et al.,
/// 2022), and needs no data.
Array<std::int8_t> round_balanced(const Floats& weight, const FilterLayout& layout,
                                  std::span<const float> scales, const Format& format);

}  // namespace bitgauge::formats
