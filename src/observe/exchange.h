// One batch that is spread over ranks: each measures its shard, and all get the statistics of the whole.
//
// A rank whose shard is unfit still takes part, with `refused` set. The others then throw ValueError, where
// they would otherwise wait for it; the rank itself is left to report the cause.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cuda/extremes.h"
#include "kernels/sketch.h"
#include "observe/all_reduce.h"
#include "observe/linear_histogram.h"

namespace bitgauge::observe {

/// The extremes of what one observer was shown.
struct Measurement {
  /// Takes in a shard, unless it is empty. If the channel axis itself is split, `positions` says which of the
  /// `known_channels` it holds. Otherwise a GPU is not waited for until `collect`.
  void add(const TensorView& shard, std::optional<std::int64_t> axis,
           const std::optional<std::vector<std::int64_t>>& positions, const Executor& executor);
  /// Takes in an entry for each channel.
  void add(std::span<const kernels::Extremes> found);
  /// Takes in what GPUs have found. `merge_across` begins with it.
  void collect();
  std::int64_t non_finite() const;

  /// How many channels every rank expects, or 0 if a rank with an empty shard could not tell.
  std::int64_t known_channels = 0;
  /// Empty until there has been a value.
  std::vector<kernels::Extremes> channels;
  bool refused = false;
  std::vector<std::pair<device::Queue, kernels::PartialExtremes>> queued = {};
};

/// Makes each measurement that of all ranks together, in one all-reduce of 32 bytes for each and 16 for each
/// channel. It takes one more if channels were not known, and one more if a rank met NaN or an infinity.
void merge_across(std::span<Measurement* const> measurements, const AllReduce& all_reduce);

/// The counts of all shards, in the bins that `state` will have once it has taken in the merged `extremes`.
std::vector<std::int64_t> count_across(const LinearHistogram& state, const TensorView& shard,
                                       const kernels::Extremes& extremes, const AllReduce& all_reduce,
                                       const Executor& executor);

/// Makes each sketch the sum of all ranks', in two all-reduces. Only octaves that some rank uses are sent.
void merge_across(std::span<kernels::SketchCounts* const> sketches, bool refused,
                  const AllReduce& all_reduce);

}  // namespace bitgauge::observe
