// What each operator type needs in order to run on an integer kernel.
#pragma once

#include <string>
#include <variant>

#include "graph/editor.h"
#include "graph/plan.h"

namespace bitgauge::graph {

/// The step that a node could be, judged by the node alone, or why it must stay float.
using Verdict = std::variant<Step, std::string>;

/// `fragility` is what `find_fragile_nodes` says of the node.
Verdict judge(const Editor& editor, int index, const PlanOptions& options, std::string_view fragility);

bool has_dynamic_form(const Editor& editor, const Step& step);

/// Whether every output value of `node` is one of its first input's, or zero.
bool moves_values(const onnx::NodeProto& node);

}  // namespace bitgauge::graph
