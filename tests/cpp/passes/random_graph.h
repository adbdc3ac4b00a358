#pragma once

#include <string>

namespace bitgauge::test {

/// The text of a graph from `float[1,4,3,3] x` to a `y` of that shape, full of what the passes rewrite, with
/// If, Loop and Scan nodes up to two deep. Each If goes by the sign of the sum of `x`.
std::string random_graph(unsigned seed, int opset);

}  // namespace bitgauge::test
