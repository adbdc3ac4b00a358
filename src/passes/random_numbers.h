// Making a model that draws random numbers give the same result each time, so that it can be measured.
#pragma once

#include "ir/model.h"

namespace bitgauge::passes {

bool draws_numbers(const ir::Node* node);

/// In a converted model, uniform and normal numbers come from a table instead, at a place that depends only
/// on the name of their tensor. Those of other nodes, and any in a loop, get a seed: then two sessions agree
/// only while they make the same runs, and the result is false.
bool fix_random_numbers(ir::Model& model);

}  // namespace bitgauge::passes
