// From samples to the range of each tensor.
#pragma once

#include <map>
#include <span>
#include <string>

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "graph/plan.h"
#include "observe/sketch.h"

namespace bitgauge::pipeline {

using Statistics = std::map<std::string, observe::Sketch>;

/// One pass of a prepared model over `samples` samples.
Statistics gather_statistics(const graph::Model& model, std::span<const std::string> tensors,
                             const data::Dataset& dataset, std::int64_t samples,
                             const QuantizeOptions& options);

RangeOptions range_options(const QuantizeOptions& options);

graph::Calibration choose_ranges(const Statistics& statistics, const QuantizeOptions& options);

}  // namespace bitgauge::pipeline
