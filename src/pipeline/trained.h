#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bitgauge/target.h"

namespace bitgauge::pipeline {

/// Rewrites a model that was traced with Q/DQ nodes where it had fake quantizers, so that its layers run on
/// integer kernels with the scales they learned. It needs no data. Returns warnings.
std::vector<std::string> convert_trained(const std::filesystem::path& traced,
                                         const std::filesystem::path& output, Target target);

}  // namespace bitgauge::pipeline
