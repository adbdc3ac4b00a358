// One pass over a dataset, with progress.
#pragma once

#include <functional>
#include <limits>
#include <string_view>

#include "bitgauge/quantize.h"
#include "data/dataset.h"

namespace bitgauge::calibration {

inline void announce(const Progress& progress, std::string_view stage, std::int64_t done = 0,
                     std::int64_t total = 0) {
  if (progress) progress(stage, done, total);
}

/// Throws ValueError for a count of samples or threads that is out of bounds.
void check_counts(const DataOptions& data, int threads);

/// Describes a pass that `options` ask for.
DataSummary describe(const data::Dataset& dataset, const DataOptions& options);

/// The batches that a budget keeps from calibration, to judge on.
inline constexpr Shard held_out{1, 4};

struct Pass {
  const data::Dataset& dataset;
  /// Of all shards together.
  std::int64_t samples = 0;
  Shard shard;
  /// Whether to pass over the batches that are `held_out`.
  bool hold_out = false;
  /// The pass ends early, with the batch that brings it to this many samples.
  std::int64_t enough = std::numeric_limits<std::int64_t>::max();

  /// Gives `body` each batch, and returns how many samples they held.
  /// An Error from `body` gains the name of the batch's file.
  std::int64_t run(std::string_view stage, const Progress& progress,
                   const std::function<void(data::Batch&)>& body) const;
};

}  // namespace bitgauge::calibration
