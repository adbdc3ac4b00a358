// Finding how much of a proposal's error each rounding causes.
#pragma once

#include "search/simulation.h"

namespace bitgauge::search {

/// Measures each source alone if `runs` allow that. If not, it measures them in groups, halves the groups
/// that matter, and shares a group's harm out by the `noise` of its sources where it arises. `excess` is how
/// many times too much harm the proposal has.
BySource find_harms(Simulation& simulation, const Sites& sites, const BySource& noise, std::int64_t runs,
                    double excess, const Progress& progress);

/// For a model that cannot be simulated: each source gets the same.
BySource guess_harms(const Sites& sites);

}  // namespace bitgauge::search
