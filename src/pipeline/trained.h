#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bitgauge/target.h"
#include "formats/trained_blocks.h"

namespace bitgauge::pipeline {

/// What training has done besides the Q/DQ nodes of its trace.
struct Training {
  /// Of the weights that were rounded in groups, and traced so. Each finds its weight by its values.
  std::vector<formats::TrainedGrid> grids;
  /// Whether the products of those leave their inputs as they come.
  bool multiplies_floats = true;
  bool is_decoder = false;
};

/// Rewrites a model that was traced with Q/DQ nodes where it had fake quantizers, so that its layers run on
/// integer kernels with the scales they learned. It needs no data. Returns warnings.
std::vector<std::string> convert_trained(const std::filesystem::path& traced,
                                         const std::filesystem::path& output, Target target,
                                         const Training& training);

}  // namespace bitgauge::pipeline
