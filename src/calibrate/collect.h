// From samples to statistics, and from statistics to ranges.
#pragma once

#include "bitgauge/quantize.h"
#include "calibrate/calibration.h"
#include "calibrate/pass.h"
#include "calibrate/statistics.h"
#include "ir/model.h"
#include "runtime/watch.h"

namespace bitgauge::calibration {

/// What becomes of the batches that are `held_out`.
enum class HoldOut : std::uint8_t { none, skipped, apart };

/// Runs a prepared model over the samples of `pass`. Fills in `observations`, `held_out` and `shard_samples`.
void observe_tensors(const ir::Model& model, std::span<const runtime::Watch> watches, const Pass& pass,
                     HoldOut hold_out, int threads, const Progress& progress, Statistics& statistics);

/// One pass of a prepared model over a shard. `hold_out` applies only if the pass `must_hold_out`.
Statistics gather_statistics(const ir::Model& model, Fingerprint model_print,
                             std::span<const runtime::Watch> watches, const data::Dataset& dataset,
                             const CalibrateOptions& options, HoldOut hold_out);

/// `watches` say what the `observations` of `model` are of. Statistics from a file may lack some of them.
Calibration choose_ranges(const ir::Model& model, std::span<const runtime::Watch> watches,
                          const Observations& observations, const RangeOptions& method,
                          const Progress& progress);

/// For a rescaled tensor, whose range so far is its extremes with room to spare. It loses the share that the
/// method would clip from its sketch, and keeps the room.
Range refine_range(Range range, const observe::Sketch& sketch, const RangeOptions& method);

/// Adds warnings about NaN, infinities, and tensors that gave no range.
void note_bad_values(const Sketches& sketches, const Calibration& calibration, QuantizeSummary& summary);

}  // namespace bitgauge::calibration
