// From samples to statistics, and from statistics to ranges.
#pragma once

#include "bitgauge/quantize.h"
#include "graph/watch.h"
#include "quantize/pass.h"
#include "quantize/statistics.h"

namespace bitgauge::pipeline {

/// Runs a prepared model over the samples of `pass`, and returns how many there were.
std::int64_t observe_tensors(const graph::Model& model, std::span<const graph::Watch> watches,
                             const Pass& pass, int threads, const Progress& progress,
                             Observations& observations);

/// One pass of a prepared model over a shard.
Statistics gather_statistics(const graph::Model& model, Fingerprint model_print,
                             std::span<const graph::Watch> watches, const data::Dataset& dataset,
                             const CalibrateOptions& options, bool hold_out = false);

RangeOptions range_options(const QuantizeOptions& options);

/// `watches` say what the `observations` are of. Statistics from a file may lack some of them.
graph::Calibration choose_ranges(std::span<const graph::Watch> watches, const Observations& observations,
                                 const QuantizeOptions& options);

/// For rescaled tensors, whose ranges so far are their extremes with room to spare. Each loses the share that
/// the method would clip from its sketch, and keeps the room.
void refine_ranges(const Sketches& sketches, const QuantizeOptions& options, graph::Calibration& calibration);

/// Adds warnings about NaN, infinities, and tensors that gave no range.
void note_bad_values(const Sketches& sketches, const graph::Calibration& calibration,
                     QuantizeSummary& summary);

}  // namespace bitgauge::pipeline
