#pragma once

#include <filesystem>

#include "data/dataset.h"

namespace bitgauge::evaluation {

/// Runs a model as it is and after `passes::convert`, on one batch, and throws if they differ. A model that
/// draws random numbers cannot be checked.
void check_conversion(const std::filesystem::path& model, const data::Driver* driver,
                      const data::Batch& batch, int threads);

}  // namespace bitgauge::evaluation
