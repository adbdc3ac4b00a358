// From samples to statistics, and from statistics to ranges.
#pragma once

#include "bitgauge/quantize.h"
#include "graph/plan.h"
#include "quantize/pass.h"
#include "quantize/statistics.h"

namespace bitgauge::pipeline {

/// One pass of a prepared model over a shard. It observes the tensors that any target needs, so that
/// statistics serve them all, and those that `also` needs.
Statistics gather_statistics(graph::Model& model, Fingerprint model_print, const data::Dataset& dataset,
                             const CalibrateOptions& options, const graph::PlanOptions& also = {});

RangeOptions range_options(const QuantizeOptions& options);

graph::Calibration choose_ranges(const Sketches& sketches, const QuantizeOptions& options);

}  // namespace bitgauge::pipeline
