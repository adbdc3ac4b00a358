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

/// The batches that calibration leaves for the check.
inline constexpr Shard held_out{1, 4};
inline bool is_held_out(const data::Batch& batch) { return batch.number % held_out.count == held_out.index; }
/// Whether a pass can spare them, and has to: it may leave enough samples unused anyway.
bool must_hold_out(const DataSummary& pass);

struct Pass {
  const data::Dataset& dataset;
  /// Of all shards together.
  std::int64_t samples = 0;
  Shard shard;
  /// The pass ends early, with the batch that brings it to this many samples. No batch is cut for that, since
  /// its first axis may be no batch axis.
  std::int64_t enough = std::numeric_limits<std::int64_t>::max();
  /// If set, the pass ends once this is true.
  std::function<bool()> is_over;

  /// The same pass over about `most` of its samples at the most.
  Pass thinned(std::int64_t most) const;
  /// Gives `body` each batch, and returns how many samples they held.
  /// An Error from `body` gains the name of the batch's file.
  std::int64_t run(std::string_view stage, const Progress& progress,
                   const std::function<void(data::Batch&)>& body) const;
};

}  // namespace bitgauge::calibration
