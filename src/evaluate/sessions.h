// How the two models of a comparison are opened.
#pragma once

#include "runtime/session.h"
#include "targets/target.h"

namespace bitgauge::evaluation {

/// Whether a float model is so large that a check must not hold its weights.
bool is_large(const ir::Model& model);

inline runtime::SessionOptions reference_options(int threads, bool is_large = false) {
  return {.threads = threads,
          .scores_in_maps = true,
          .weights = is_large ? runtime::Weights::mapped : runtime::Weights::packed};
}

/// Without integer kernels where this host's would saturate or do not exist.
inline runtime::SessionOptions judging_options(Target target, int threads) {
  return {.threads = threads,
          .integer_kernels = targets::get(target).is_like_this_host(),
          .scores_in_maps = true};
}

}  // namespace bitgauge::evaluation
