#pragma once

#include <span>

#include "runtime/recording.h"

namespace bitgauge::profiling {

/// Fills in `nodes` and `operators`, from each node's median over `runs`.
void add_layer_times(std::span<const runtime::RecordedRun> runs, ModelProfile& model);

}  // namespace bitgauge::profiling
