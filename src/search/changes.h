#pragma once

#include "search/ladder.h"
#include "search/remedies.h"

namespace bitgauge::search {

/// What the summary says of a proposal with these remedies and rungs.
std::vector<SearchSummary::Change> list_changes(const Sites& sites, const Remedies& remedies,
                                                const Rungs& rungs);

}  // namespace bitgauge::search
