#pragma once

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "runtime/chain.h"

namespace bitgauge::evaluation {

/// Times both models in turn on one batch, so that a drift in the machine's speed falls on both. Both take
/// the steps that the reference chooses, which the batch gains as an input. `are_warm` says that both
/// have run.
void time_both(const runtime::Chain& reference, const runtime::Chain& quantized, bool are_warm,
               const data::Driver* driver, data::Batch& batch, const Progress& progress,
               Comparison& comparison);

}  // namespace bitgauge::evaluation
