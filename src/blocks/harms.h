// What the rounding of each weight does to the model's outputs, measured by running the model.
#pragma once

#include "blocks/rounding.h"
#include "evaluate/check.h"

namespace bitgauge::blocks {

/// For each unit, the strain of the model in which it alone is rounded. `rounded_on` is what `round_units`
/// returned.
std::vector<double> measure_harms(const RoundingTask& task, std::span<const Unit> units,
                                  std::int64_t rounded_on, const evaluation::Original& original);

}  // namespace bitgauge::blocks
