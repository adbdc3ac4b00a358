// The sketch on a GPU: one flat array of counters, which start at zero and can stay there between batches.
#pragma once

#include <cstdint>
#include <span>

#include "device/queue.h"
#include "kernels/sketch.h"

namespace bitgauge::kernels {

/// One for each key, and then the zeros and the two extremes.
inline constexpr std::int64_t sketch_counters = sketch_octaves * sketch_bins_per_octave + 3;

/// Adds every element of a float tensor to `counters`, which are in device memory.
void count_into_sketch(const device::Queue& queue, const TensorView& input, std::int64_t* counters);

/// Adds a copy of those counters, on the host, to `counts`.
void add_counters(std::span<const std::int64_t> counters, SketchCounts& counts);

}  // namespace bitgauge::kernels
