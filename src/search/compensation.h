// Giving compensated rounding to the layers whose weights do the most harm for the work that it takes.
#pragma once

#include <map>

#include "calibrate/masks.h"
#include "calibrate/pass.h"
#include "search/simulation.h"

namespace bitgauge::search {

struct CompensationTask {
  Simulation& simulation;
  const Sites& sites;
  /// Of the model that is simulated.
  const calibration::Masks& masks;
  evaluation::Check& check;
  /// The samples that calibration saw, but for the batches that it held out.
  calibration::Pass samples;
  bool holds_out = false;
  int threads = 0;
  const Progress& progress;
};

/// By unit, one for each format that it may come to have.
using Compensations = std::map<std::size_t, std::vector<formats::Offsets>>;

/// Those that help on the probes. Their `harms` are lowered.
Compensations compensate(const CompensationTask& task, BySource& harms);

}  // namespace bitgauge::search
