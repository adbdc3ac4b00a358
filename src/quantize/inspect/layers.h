// The error and the time of each layer.
#pragma once

#include <filesystem>

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "graph/inspect/parts.h"
#include "report/findings.h"

namespace bitgauge::pipeline {

/// Both forms of a model, in one scratch folder, and the samples to run them on.
struct Inspection {
  std::filesystem::path float_model;
  std::filesystem::path int8_model;
  const graph::Parts& parts;
  const data::Dataset& dataset;
  const QuantizeOptions& options;
};

/// Fills in `layers` and `samples`.
void measure_errors(const Inspection& inspection, report::Findings& findings);
/// Fills in `times` and `batch`.
void measure_times(const Inspection& inspection, report::Findings& findings);

}  // namespace bitgauge::pipeline
