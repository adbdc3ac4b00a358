// Embedding tables, and the layers that use the same matrix as their weight.
#pragma once

#include <vector>

#include "graph/rules.h"

namespace bitgauge::graph {

/// Names the table in each layer that is tied to one, and turns down the lookups that would save nothing:
/// those in small tables, and those in a table that a float node reads too.
void settle_tables(const Editor& editor, std::vector<Verdict>& verdicts, Target target);

}  // namespace bitgauge::graph
