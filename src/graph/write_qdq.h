#pragma once

#include <string>
#include <vector>

#include "graph/model.h"
#include "graph/plan.h"

namespace bitgauge::graph {

/// Rewrites the prepared model that `plan` was made for as a standard QDQ model. Returns warnings about
/// learned parameters that do not suit the target.
std::vector<std::string> write_qdq(Model& model, const Plan& plan);

/// The target that `write_qdq` recorded in a model; portable for a model from elsewhere.
Target target_of(const Model& model);

}  // namespace bitgauge::graph
