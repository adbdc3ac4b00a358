#pragma once

#include <span>

#include "core/array.h"

namespace bitgauge::evaluation {

/// How loud a waveform is in each band at each time, as [1, frames, bands]. A tiny change in pitch shifts
/// every later wave, which no ear notices and which leaves this as it is.
Floats spectrogram(std::span<const float> waveform);

}  // namespace bitgauge::evaluation
