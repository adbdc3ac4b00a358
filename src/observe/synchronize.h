// Merging all the observers of a model after each rank has calibrated alone.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/sketch.h"
#include "observe/all_reduce.h"

namespace bitgauge::observe {

/// A copy of an observer's state. What its kind does not use stays empty.
struct Seen {
  /// For each channel. A per-channel observer that has met no batch has none.
  std::vector<float> min;
  std::vector<float> max;
  std::int64_t non_finite = 0;
  std::vector<double> bins;
  kernels::SketchCounts sketch;
};

struct Tally {
  enum class Kind : std::uint8_t { min_max, moving_average, histogram, sketch };

  Kind kind = Kind::min_max;
  Seen all;
  /// The part of `all` that other ranks may hold too: from an earlier merge, or from a checkpoint.
  Seen common;
  std::int64_t upsample_rate = 1;
};

/// Replaces `all` in each tally with what the ranks have seen together, in at most eight all-reduces. A
/// `common` part that several ranks hold is counted once. Moving averages become the mean over the ranks that
/// have one. Throws ValueError, on every rank, if their observers differ in number, kind or size.
void synchronize(std::span<Tally> tallies, int rank, int ranks, const AllReduce& all_reduce);

}  // namespace bitgauge::observe
