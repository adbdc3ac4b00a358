// An exponential overflows at ordinary arguments, from 89 in float32, inside formulas whose results are
// modest. These rules keep the infinity out of values and gradients.
#pragma once

#include <vector>

#include "elementwise/graph.h"

namespace bitgauge::elementwise {

/// `graph.apply`, except that where e = exp(u) is huge and c and d are not, log(e + c) is u, log(1 / (e + c))
/// is -u, (e + c) / (e + d) is 1, and k * e / (e + d) is k. It is for what a user writes: a program that is
/// copied or parsed has been through it.
Id apply_with_limits(Graph& graph, Op op, Id a, Id b, Id c);

/// For each node, whether an exponential's overflow can reach it.
std::vector<bool> reached_by_overflow(const Program& program);

/// The condition that `node` does not turn an infinite operand into a finite result, as 1 / x and tanh do.
/// Where it does it is flat, and its slope of 0 must not be multiplied by the operand's infinite one.
Id is_unsaturated(Graph& graph, Id node, const std::vector<bool>& reached);

}  // namespace bitgauge::elementwise
