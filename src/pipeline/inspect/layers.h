// The error and the time of each layer.
#pragma once

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "pipeline/inspect/parts.h"
#include "report/findings.h"

namespace bitgauge::pipeline {

/// Both forms of a model, tidy, and the samples to run them on.
struct Inspection {
  const ir::Model& float_model;
  const ir::Model& int8_model;
  const Parts& parts;
  const data::Dataset& dataset;
  const QuantizeOptions& options;
};

/// Fills in `layers` and `samples`.
void measure_errors(const Inspection& inspection, report::Findings& findings);
/// Fills in `times` and `batch`.
void measure_times(const Inspection& inspection, report::Findings& findings);

}  // namespace bitgauge::pipeline
