// Finding the layers whose integer form, with its conversions, would be slower than float arithmetic.
#pragma once

#include <map>
#include <set>
#include <string>

#include "targets/apply.h"

namespace bitgauge::plan {

/// Their names. `layout` is for `rescaled.model`, and `sizes` are those that calibration saw. The answer
/// comes from the target's table of costs, so it is the same on every machine.
std::set<std::string> find_slow_layers(const targets::Rescaled& rescaled, const targets::Layout& layout,
                                       const std::map<std::string, double>& sizes);

}  // namespace bitgauge::plan
