// Between a sketch and the form in which users store it.
#pragma once

#include "bitgauge/observers.h"
#include "observe/sketch.h"

namespace bitgauge::observe {

SketchState state_of(const Sketch& sketch);
/// Throws ValueError unless some values could have given `state`.
Sketch sketch_from(const SketchState& state);

}  // namespace bitgauge::observe
