// Checking what `quantize` was asked for.
#pragma once

#include "bitgauge/quantize.h"
#include "graph/plan.h"

namespace bitgauge::pipeline {

/// Throws ValueError for options that are out of bounds or do not go together.
void check(const QuantizeOptions& options, bool has_data);

/// Prepares the model, and checks the exclusions against its nodes as they were and as they are.
graph::PlanOptions prepare_with_exclusions(graph::Model& model, const QuantizeOptions& options,
                                           std::vector<std::string>& warnings);

}  // namespace bitgauge::pipeline
