// Trying other ranges for the activations that do the most harm.
#pragma once

#include "search/simulation.h"

namespace bitgauge::search {

/// Calibration chose each range for its own tensor's error. This goes by the outputs instead, which may rest
/// on the rare values that were clipped, or not on those that room was kept for. Returns the ranges that are
/// better stretched, and lowers their `harms`.
std::vector<Source> find_better_ranges(Simulation& simulation, const Sites& sites, BySource& harms,
                                       double allowed, std::int64_t runs, const Progress& progress);

}  // namespace bitgauge::search
