// The parts of a network that 8-bit activations would ruin, known by their place in the graph.
#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::plan {

/// The reasons of the layers that rounding their weights would ruin too.
inline constexpr std::string_view feeds_logarithm = "it gives a spectrum whose logarithm is taken";
inline constexpr std::string_view gives_angles = "it turns positions into angles";

/// For each node of a tidy model, why it computes in float whatever its ranges are, or nothing. It finds
/// attention, the way into a Softmax, normalisation, the heads of a detector, arithmetic on positions, and
/// Fourier transforms.
std::vector<std::string_view> find_fragile_nodes(const std::vector<ir::Node*>& nodes);

}  // namespace bitgauge::plan
