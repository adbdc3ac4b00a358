// The three ways to carry out a job on a GPU. None uses atomics, and each is planned from shapes, strides and
// alignment alone, so a call gives the same bits on every run.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/queue.h"
#include "kernels/pooling/job.h"

namespace bitgauge::pooling::cuda {

/// A job with less work than this, and with smaller offsets, has 32-bit indices.
inline constexpr std::int64_t narrow_limit = 1 << 30;

/// No thread adds more values in a row than this. With the sums that follow, a result has been rounded fewer
/// than 64 times, which keeps its error below 2^-18 of the mean magnitude.
inline constexpr std::int64_t longest_chain = 32;
/// How many loads a thread has in flight.
inline constexpr int load_batch = 4;
/// With fewer threads than this a large GPU idles, so windows are shared out further.
inline constexpr std::int64_t enough_threads = 1 << 16;

/// Queues the job. Tests lower `limit`, to reach the paths of huge tensors with small ones.
void pool(const device::Queue& queue, const Job& job, std::int64_t limit = narrow_limit);

/// Along which axis `gather` reads 16 bytes at a time.
enum class Packing : std::uint8_t {
  none,
  channels,
  /// Forward, along a width that is pooled to 1.
  width,
};

struct Gathering {
  Packing packing = Packing::none;
  /// Whether indices fit 32 bits. Packing needs that.
  bool narrow = true;
  /// Whether packs of channels are aligned packs of the same type in the target too.
  bool stores_packs = false;
  /// A window is cut into `pieces`, each of which `lanes` threads share.
  std::int64_t lanes = 1;
  std::int64_t pieces = 1;
};

/// Serves every job: sums each window where it lies. With several pieces the target is that many times as
/// wide, and the mean of each result's pieces is that result. The job's lengths count packs.
void gather(const device::Queue& queue, const Job& job, const Gathering& plan);

struct Tiling {
  /// A block makes `rows` target rows, and `lanes` threads share the source rows of each of their packs.
  int rows;
  int lanes;
};

/// Forward, with 32-bit indices, from rows of aligned packs. It sums the source rows of a target row into
/// shared memory and then the windows along it, so no pack is read twice for windows that cut it.
void pool_tiles(const device::Queue& queue, const Job& job, const Tiling& plan);

/// Backward, with 32-bit indices, one type, outer channels and at most `longest_chain` values in a window. A
/// thread works out the windows once for several planes. If `packed`, target rows are aligned packs.
void spread(const device::Queue& queue, const Job& job, bool packed);

/// No window of the job has more values.
constexpr std::int64_t largest_window(const Geometry& job) {
  const auto longest = [](const Axis& axis) { return std::min(axis.source, axis.longest_window()); };
  return longest(job.depth) * longest(job.height) * longest(job.width);
}

constexpr std::int64_t target_count(const Geometry& job) {
  return job.batch.target * job.planes.target * job.depth.target * job.height.target * job.width.target *
         job.inner.target;
}

}  // namespace bitgauge::pooling::cuda
