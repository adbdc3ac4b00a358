#pragma once

#include "calibrate/calibration.h"
#include "recipe/recipe.h"
#include "targets/layout.h"

namespace bitgauge::plan {

/// Gives an entry its `weight_shares` and `input_means`, wherever they lessen the noise. `step` is the
/// entry's, and `input` is the name of its input before any rescaling.
void repair_weights(recipe::Entry& entry, targets::Step step, const targets::Layout& layout,
                    const std::string& input, const calibration::Calibration& calibration);

}  // namespace bitgauge::plan
