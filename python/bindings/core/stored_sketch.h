// Between a sketch and the tuple in which Python holds it.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "observe/sketch_state.h"

namespace bitgauge::python {

/// The fields of SketchState, in order. Pickles hold it, so it is a stored format.
using StoredSketch = std::tuple<std::vector<std::int32_t>, std::vector<std::int64_t>, std::int64_t,
                                std::int64_t, float, float>;

inline StoredSketch store(const observe::Sketch& sketch) {
  const auto [keys, counts, zeros, non_finite, min, max] = observe::state_of(sketch);
  return {keys, counts, zeros, non_finite, min, max};
}

inline observe::Sketch restore(const StoredSketch& stored) {
  const auto state = std::apply([](const auto&... fields) { return SketchState{fields...}; }, stored);
  return observe::sketch_from(state);
}

}  // namespace bitgauge::python
