// Shares the elements of a tensor between threads, for kernels to which their order does not matter.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/elements.h"
#include "device/launch.h"
#include "device/walk.h"

namespace bitgauge::kernels {

/// How many loads a thread has under way at once. Fewer would leave the memory idle between them.
inline constexpr int loads_at_once = 4;

template <class T>
struct Values {
  static constexpr int width = device::pack_size<T>;

  /// `for_each` may start from any multiple of `shift` elements further on.
  explicit Values(const TensorView& tensor, std::int64_t shift = 0)
      : data(tensor.as<T>()),
        walk(StridedLoop(tensor)),
        dense(walk.rank == 1 && walk.strides[0][0] == 1),
        packed(dense || (device::is_aligned(data) && shift % width == 0 && walk.has_packs(0, width))) {}

  /// How many loads it takes to read them.
  std::int64_t loads() const { return packed ? device::divide_up(walk.size, width) : walk.size; }

  /// Calls `visit(T)` for this thread's share of the elements.
  template <class Visit>
  BITGAUGE_HOST_DEVICE void for_each(std::int64_t offset, std::int64_t thread, std::int64_t threads,
                                     const Visit& visit) const {
    const T* const start = data + offset;
    const auto to_boundary = static_cast<std::int64_t>((0 - reinterpret_cast<std::uintptr_t>(start)) % 16);
    const std::int64_t head = dense ? std::min<std::int64_t>(to_boundary / sizeof(T), walk.size) : 0;
    const std::int64_t packs = packed ? (walk.size - head) / width : 0;

    for (std::int64_t first = thread; first < packs; first += loads_at_once * threads) {
      device::Pack<T> loaded[loads_at_once];
      BITGAUGE_UNROLL
      for (int k = 0; k < loads_at_once; ++k) {
        // Reading the first pack again is cheaper than a branch between the loads.
        const std::int64_t position = (first + k * threads < packs ? first + k * threads : first) * width;
        loaded[k] = device::Pack<T>::load(start + (dense ? head + position : walk[position][0]));
      }
      BITGAUGE_UNROLL
      for (int k = 0; k < loads_at_once; ++k) {
        if (first + k * threads >= packs) break;
        BITGAUGE_UNROLL
        for (int lane = 0; lane < width; ++lane) visit(loaded[k].at[lane]);
      }
    }
    // What lies before and after the packs.
    for (std::int64_t rest = thread; rest < walk.size - packs * width; rest += threads) {
      visit(start[walk[rest < head ? rest : rest + packs * width][0]]);
    }
  }

  const T* data;
  device::Walk<1> walk;
  bool dense;
  bool packed;
};

}  // namespace bitgauge::kernels
