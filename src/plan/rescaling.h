// Choosing which activations to even out by channel, and by how much.
#pragma once

#include <map>
#include <string>

#include "calibrate/calibration.h"
#include "ir/model.h"
#include "plan/options.h"

namespace bitgauge::plan {

/// Both by the name of the layer. Their ranges come from the channels' extremes, with room to spare.
struct Rescalings {
  std::map<std::string, recipe::Rescaling> inputs;
  std::map<std::string, recipe::Rescaling> outputs;
};

/// Wherever the statistics say that it cuts the noise.
Rescalings choose_rescalings(const ir::Model& prepared, const Options& options,
                             const calibration::Calibration& calibration);

}  // namespace bitgauge::plan
