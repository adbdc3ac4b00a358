// Rounding a model's weights into blocks, layer by layer.
#pragma once

#include <span>

#include "blocks/samples.h"
#include "blocks/units.h"

namespace bitgauge::blocks {

struct RoundingTask {
  const ir::Model& model;
  /// Null if there are none.
  Samples* samples = nullptr;
  /// Whether each layer also makes up for the errors of those before it. Its weights then fit only them.
  bool corrects_drift = false;
  int threads = 0;
  const Progress& progress;
  /// Otherwise the units keep those that they have.
  bool finds_outliers = true;
};

/// Rounds each unit into the format that it has. One that no sample reaches is rounded without any. Returns
/// how many samples were taken.
std::int64_t round_units(const RoundingTask& task, std::span<Unit> units);

/// The floats that a rounded unit stands for, in the shape of one of the constants that its nodes read.
Floats floats_of(const Unit& unit, const Dims& shape, const formats::FilterLayout& layout);

}  // namespace bitgauge::blocks
