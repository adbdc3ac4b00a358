#pragma once

#include "bitgauge/quantize.h"
#include "data/dataset.h"
#include "runtime/session.h"

namespace bitgauge::evaluation {

/// Times both models in turn on one batch, so that a drift in the machine's speed falls on both.
void time_both(const runtime::Session& reference, const runtime::Session& quantized, const data::Batch& batch,
               const Progress& progress, Comparison& comparison);

}  // namespace bitgauge::evaluation
