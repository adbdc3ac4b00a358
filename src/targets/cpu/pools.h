#pragma once

#include "ir/graph.h"

namespace bitgauge::targets::cpu {

/// Whether a ReduceMean does what a GlobalAveragePool would. A convolution before it must show its rank.
bool averages_positions(const ir::Node& node);

}  // namespace bitgauge::targets::cpu
