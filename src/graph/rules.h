// What each operator type needs in order to run on an integer kernel.
#pragma once

#include <string>
#include <variant>

#include "graph/editor.h"
#include "graph/plan.h"

namespace bitgauge::graph {

/// The step that a node could be, judged by the node alone, or why it must stay float.
using Verdict = std::variant<Step, std::string>;

Verdict judge(const Editor& editor, int index, const PlanOptions& options);

/// Whether every output value of `node` is one of its first input's, or zero.
bool moves_values(const onnx::NodeProto& node);

}  // namespace bitgauge::graph
