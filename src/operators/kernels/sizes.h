// The sizes that the kernels share, and their scratch memory.
#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge::operators {

/// Channels are stored in groups of the widest vector, so one layout serves every instruction set.
inline constexpr std::int64_t group = 16;
inline constexpr std::int64_t group_bytes = group * sizeof(float);

constexpr std::int64_t parts_of(std::int64_t size, std::int64_t part) { return (size + part - 1) / part; }
constexpr std::int64_t round_up(std::int64_t size, std::int64_t step) { return parts_of(size, step) * step; }

inline std::int64_t channels_of(const Dims& shape) { return shape[shape.size() - 1]; }

/// One of `parts` nearly equal stretches of [0, size).
struct Stretch {
  Stretch(std::int64_t size, std::int64_t parts, std::int64_t part)
      : begin(size * part / parts), end(size * (part + 1) / parts) {}

  std::int64_t size() const { return end - begin; }

  std::int64_t begin;
  std::int64_t end;
};

/// How many tasks so many vector operations are worth. Waking a thread costs a microsecond or two, and a few
/// tasks for each thread even out their speeds.
inline std::int64_t tasks_for(std::int64_t operations, const Executor& executor) {
  constexpr std::int64_t least_for_a_thread = 12'000;
  constexpr std::int64_t least_for_a_further_task = 400'000;
  const std::int64_t threads = executor.concurrency();
  if (threads == 1 || operations < threads * least_for_a_thread)
    return std::clamp<std::int64_t>(operations / least_for_a_thread, 1, threads);
  return threads * std::clamp<std::int64_t>(operations / threads / least_for_a_further_task, 1, 4);
}

/// Asks for the line so many bytes after `place`, which need not be valid.
inline void prefetch(const void* place, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + bytes), 0, 2);
}

/// Aligned memory that the calling thread keeps until it asks again.
inline std::byte* thread_scratch(std::size_t bytes) {
  thread_local hwy::AlignedVector<std::byte> memory;
  if (memory.size() < bytes) memory = hwy::AlignedVector<std::byte>(bytes);
  return memory.data();
}

}  // namespace bitgauge::operators
