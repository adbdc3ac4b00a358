// What the simulation finds out about a proposal, and the repairs that cost nothing when the model runs.
#pragma once

#include "search/compensation.h"
#include "search/search.h"

namespace bitgauge::search {

struct Remedies {
  /// Sets the work of each unit. The other arguments are those of the proposal.
  Remedies(const Task& task, const targets::Rescaled& rescaled, const targets::Layout& layout, Sites& sites);

  /// With the other ranges and the compensations, and with only the second.
  BySource harms;
  BySource harms_without_ranges;
  /// As the proposal is.
  BySource first_harms;
  std::vector<Source> ranges;
  Compensations compensations;
};

}  // namespace bitgauge::search
