// A float model and its INT8 form as one graph, so that they run in step and no activation has to be kept.
#pragma once

#include <span>
#include <string>

#include "ir/model.h"

namespace bitgauge::runtime {

/// Meet(exact, rounded) -> (exact, rounded). It stands in the path of both, so neither model can run ahead.
inline constexpr const char* meeting_domain = "bitgauge.twin";
inline constexpr const char* meeting_op = "Meet";

/// Meeting i joins the two forms of `tensors[i]`, if nodes of both models give it. An If, Loop or Scan holds
/// the nodes of both, and takes the float model's way. Both models must be tidy.
ir::Model make_twin(ir::Model exact, const ir::Model& rounded, std::span<const std::string> tensors);

}  // namespace bitgauge::runtime
