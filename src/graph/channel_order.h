// Which tensors have their channels before their positions. A shape cannot tell, where there are as many.
#pragma once

#include <set>
#include <string>

#include "graph/model.h"

namespace bitgauge::graph {

/// The tensors that are [batch, channels, ...], as far as the operators show it: what a convolution reads or
/// gives, and what follows from that or from a product through transposes and operators that keep the axes.
std::set<std::string> channels_first_tensors(const Model& model);

/// The same for [batch, ..., channels], as a product gives.
std::set<std::string> channels_last_tensors(const Model& model);

}  // namespace bitgauge::graph
