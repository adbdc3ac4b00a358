// Checking what `quantize` was asked for.
#pragma once

#include "bitgauge/quantize.h"
#include "core/range.h"
#include "ir/model.h"
#include "plan/options.h"

namespace bitgauge::pipeline {

/// Throws ValueError for options that are out of bounds or do not go together.
void check(const QuantizeOptions& options, bool has_data);

/// Whether the samples are observed, as opposed to serving only to judge the result.
inline bool calibrates(const QuantizeOptions& options) {
  return options.mode == Mode::calibrated && options.recipe.empty();
}

RangeOptions range_options(const QuantizeOptions& options);

/// Prepares the model, and checks the exclusions against its nodes as they were and as they are. Throws if
/// the model has nothing to quantize.
plan::Options prepare_for(ir::Model& model, const QuantizeOptions& options,
                          std::vector<std::string>& warnings);

}  // namespace bitgauge::pipeline
