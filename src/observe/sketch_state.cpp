#include "observe/sketch_state.h"

#include <utility>

#include "core/fail.h"

namespace bitgauge::observe {

using kernels::sketch_bins_per_octave;

SketchState state_of(const Sketch& sketch) {
  const kernels::SketchCounts& counts = sketch.counts();
  SketchState state{
      .zeros = counts.zeros, .non_finite = counts.non_finite, .min = counts.min, .max = counts.max};
  for (const auto& [octave, bins] : counts.octaves) {
    for (int bin = 0; bin < sketch_bins_per_octave; ++bin) {
      if (bins[bin] == 0) continue;
      state.keys.push_back(octave * sketch_bins_per_octave + bin);
      state.counts.push_back(bins[bin]);
    }
  }
  return state;
}

Sketch sketch_from(const SketchState& state) {
  if (state.keys.size() != state.counts.size()) {
    fail<ValueError>("sketch: there are {} keys but {} counts", state.keys.size(), state.counts.size());
  }
  kernels::SketchCounts counts{
      .zeros = state.zeros, .non_finite = state.non_finite, .min = state.min, .max = state.max};
  std::int32_t previous = -1;
  for (std::size_t index = 0; index < state.keys.size(); ++index) {
    const std::int32_t key = state.keys[index];
    if (key <= std::exchange(previous, key) || key >= kernels::sketch_octaves * sketch_bins_per_octave) {
      fail<ValueError>("sketch: keys must increase and have 17 bits, but number {} is {}", index, key);
    }
    counts.octaves[key / sketch_bins_per_octave][key % sketch_bins_per_octave] = state.counts[index];
  }
  return Sketch(std::move(counts));
}

}  // namespace bitgauge::observe
