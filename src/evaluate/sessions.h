// How the two models of a comparison are opened.
#pragma once

#include "runtime/session.h"
#include "targets/target.h"

namespace bitgauge::evaluation {

/// Whether a float model of so many bytes is so large that a check must not hold its weights.
inline bool is_large(std::int64_t bytes) {
  // A smaller one fits anywhere.
  constexpr std::int64_t most_held_bytes = 1'000'000'000;
  return bytes > most_held_bytes;
}

inline runtime::SessionOptions reference_options(int threads, std::int64_t bytes = 0) {
  return {.threads = threads,
          .scores_in_maps = true,
          .weights = is_large(bytes) ? runtime::Weights::mapped : runtime::Weights::packed};
}

/// Without integer kernels where this host's would saturate or do not exist.
inline runtime::SessionOptions judging_options(Target target, int threads) {
  return {.threads = threads,
          .integer_kernels = targets::get(target).is_like_this_host(),
          .scores_in_maps = true};
}

}  // namespace bitgauge::evaluation
