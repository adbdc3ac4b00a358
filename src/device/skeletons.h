// The three ways in which threads cooperate. A kernel's body, with its indexing and its tail, has no barrier.
//
// A body is a struct of pointers and numbers whose functions are const and BITGAUGE_HOST_DEVICE. It must be
// right for any number of threads.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "device/launch.h"

namespace bitgauge::device {

inline constexpr int block_threads = 256;

/// Enough blocks for `work` threads, but few enough that a thread's number fits 31 bits.
inline int blocks_for(std::int64_t work, int threads = block_threads) {
  return static_cast<int>(std::clamp<std::int64_t>(divide_up(work, threads), 1, (1 << 30) / threads));
}

template <class Body>
struct MapKernel {
  static constexpr int threads = block_threads;
  Body body;

  BITGAUGE_HOST_DEVICE void operator()(const Block& block) const {
    const std::int64_t size = block.grid.threads;
    block.last_step([&](int thread) { body(block.index * size + thread, block.grid.blocks * size); });
  }
};

/// Calls `body(thread, threads)` on about `work` threads, or on none if that is 0. The usual body is
/// `for (i = thread; i < count; i += threads)`.
template <class Body>
void map(const Queue& queue, std::int64_t work, const Body& body) {
  if (work > 0) launch(queue, queue.grid({blocks_for(work), block_threads}), 0, MapKernel<Body>{body});
}

struct Reduction {
  std::int64_t outputs;
  /// How many threads should share an output. It is rounded up to a power of two, and down to a block.
  std::int64_t lanes;
  /// Whether neighbouring threads take neighbouring outputs, and not neighbouring lanes of one output. It is
  /// for outputs whose values lie side by side in memory.
  bool interleaved = false;
};

template <class Body>
struct ReduceKernel {
  using Value = typename Body::Value;
  static constexpr bool spreads = requires { &Body::spread; };
  static constexpr int threads = block_threads;
  Body body;
  std::int64_t outputs;
  /// A block has 2^lane_bits lanes for each of 2^group_bits outputs. Any further threads idle.
  int lane_bits;
  int group_bits;
  bool interleaved;

  BITGAUGE_HOST_DEVICE void operator()(const Block& block) const {
    auto* const values = static_cast<Value*>(block.shared);
    const int lanes = 1 << lane_bits;
    const int groups = 1 << group_bits;
    const int lane_stride = interleaved ? groups : 1;
    for (std::int64_t first = std::int64_t{block.index} * groups; first < outputs;
         first += std::int64_t{block.grid.blocks} * groups) {
      const auto step = [&](int busy_lanes, const auto& work) {
        block.step([&](int thread) {
          const int lane = interleaved ? thread >> group_bits : thread & (lanes - 1);
          const int group = interleaved ? thread & (groups - 1) : thread >> lane_bits;
          if (lane < busy_lanes && group < groups && first + group < outputs)
            work(thread, first + group, lane);
        });
      };
      step(lanes, [&](int thread, std::int64_t output, int lane) {
        values[thread] = body.gather(output, lane, lanes);
      });
      // Lanes below `half` write, and read besides only from lanes that do not.
      for (int half = lanes / 2; half > 0; half /= 2) {
        step(half, [&](int thread, std::int64_t, int) {
          values[thread] = body.combine(values[thread], values[thread + half * lane_stride]);
        });
      }
      if constexpr (spreads) {
        step(lanes, [&](int thread, std::int64_t output, int lane) {
          body.spread(output, lane, lanes, values[thread - lane * lane_stride]);
        });
      } else {
        step(1, [&](int thread, std::int64_t output, int) { body.finish(output, values[thread]); });
      }
    }
  }
};

/// For each output, combines what its lanes gather, in an order that depends only on their number:
///
///     using Value = ...;
///     Value gather(std::int64_t output, int lane, int lanes) const;
///     Value combine(Value, Value) const;
///     void finish(std::int64_t output, Value) const;
///
/// In place of `finish`, a body may have `spread(output, lane, lanes, Value)`, which every lane is given.
/// To give an output more than one block, reduce its parts into scratch memory, and then reduce those.
template <class Body>
void reduce(const Queue& queue, const Reduction& reduction, const Body& body) {
  if (reduction.outputs <= 0) return;
  const int threads = queue.grid({1, block_threads}).threads;
  const int thread_bits = std::bit_width(static_cast<unsigned>(threads)) - 1;
  const auto last_lane = static_cast<std::uint64_t>(std::max<std::int64_t>(reduction.lanes, 1) - 1);
  const int lane_bits = std::min<int>(std::bit_width(last_lane), thread_bits);
  const int group_bits = thread_bits - lane_bits;
  launch(queue, queue.grid({blocks_for(reduction.outputs, 1 << group_bits), threads}),
         threads * sizeof(typename Body::Value),
         ReduceKernel<Body>{body, reduction.outputs, lane_bits, group_bits, reduction.interleaved});
}

template <class Body>
struct HistogramKernel {
  /// Large blocks, since each clears and flushes counters of its own. Two fit at 80 registers a thread.
  static constexpr int threads = 384;
  Body body;
  int words;

  BITGAUGE_HOST_DEVICE void operator()(const Block& block) const {
    auto* const shared = static_cast<std::uint32_t*>(block.shared);
    const int size = block.grid.threads;
    const std::int64_t first = std::int64_t{block.index} * size;
    const std::int64_t all = std::int64_t{block.grid.blocks} * size;
    block.step([&](int thread) {
      for (int word = thread; word < words; word += size) shared[word] = 0;
    });
    if constexpr (Body::prepares) block.step([&](int thread) { body.prepare(first + thread, all, shared); });
    block.step([&](int thread) { body.count(first + thread, all, shared); });
    block.last_step([&](int thread) {
      for (int word = thread; word < words; word += size) {
        if (shared[word] != 0) body.flush(word, shared);
      }
    });
  }
};

/// Counts `values` values, evenly shared between threads, into `words` counters that each block has in shared
/// memory and that start at 0:
///
///     static constexpr bool prepares = ...;
///     void prepare(std::int64_t thread, std::int64_t threads, std::uint32_t* shared) const;  // If it does.
///     void count(std::int64_t thread, std::int64_t threads, std::uint32_t* shared) const;
///     void flush(int word, const std::uint32_t* shared) const;  // For each word that is not 0.
template <class Body>
void histogram(const Queue& queue, std::int64_t values, int words, const Body& body) {
  if (values <= 0) return;
  constexpr int threads = HistogramKernel<Body>::threads;
  // Two blocks fit a multiprocessor at once. More are needed only to keep a block's counts within 32 bits.
  const std::int64_t most = std::max<std::int64_t>(2 * queue.facts().multiprocessors, (values >> 31) + 1);
  const auto blocks = static_cast<int>(std::min(divide_up(values, 32 * threads), most));
  launch(queue, queue.grid({blocks, threads}), words * sizeof(std::uint32_t),
         HistogramKernel<Body>{body, words});
}

}  // namespace bitgauge::device
