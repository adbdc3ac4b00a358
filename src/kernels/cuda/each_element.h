// Runs an operation on every element of some tensors of one shape, 16 bytes at a time where they allow it.
#pragma once

#include <array>
#include <cstdint>

#include "device/elements.h"
#include "device/skeletons.h"
#include "device/walk.h"

namespace bitgauge::kernels {

/// Three tensors, and then the channel.
using Places = device::Walk<4>::Offsets;

/// The operation has `read<n>(places)` and `write<n>(places, what_was_read, channel_for_each_value)`, for `n`
/// neighbouring elements: either 1 or its `width`.
template <class Operation, bool dense>
struct EachElement {
  Operation operation;
  device::Walk<4> walk;
  std::int64_t packs;

  BITGAUGE_HOST_DEVICE Places at(std::int64_t position) const {
    if constexpr (dense)
      return {position, position, position, 0};
    else
      return walk[position];
  }

  BITGAUGE_HOST_DEVICE void operator()(std::int64_t thread, std::int64_t threads) const {
    constexpr int width = Operation::width;
    const bool channel_for_each_value = !dense && walk.strides[0][3] != 0;
    for (std::int64_t first = thread; first < packs; first += (dense ? 2 : 1) * threads) {
      const Places places = at(first * width);
      const auto read = operation.template read<width>(places);
      // Dense tensors leave registers for a second pack, whose load is then under way with the first's.
      if (dense && first + threads < packs) {
        const Places further = at((first + threads) * width);
        operation.template write<width>(further, operation.template read<width>(further), false);
      }
      operation.template write<width>(places, read, channel_for_each_value);
    }
    for (std::int64_t position = packs * width + thread; position < walk.size; position += threads) {
      const Places places = at(position);
      operation.template write<1>(places, operation.template read<1>(places), false);
    }
  }
};

/// `aligned` says that each tensor starts where a pack of `width` of its elements may.
template <class Operation>
void for_each_element(const device::Queue& queue, const StridedLoop& loop, bool aligned,
                      const Operation& operation) {
  constexpr int width = Operation::width;
  const device::Walk<4> walk(loop);
  bool packed = aligned;
  for (int tensor = 0; tensor < 3; ++tensor) packed = packed && walk.has_packs(tensor, width);
  const std::int64_t packs = packed ? walk.size / width : 0;
  const std::int64_t work = packs > 0 ? packs : walk.size;
  if (packed && walk.rank == 1 && walk.strides[0][3] == 0) {
    device::map(queue, device::divide_up(work, 2), EachElement<Operation, true>{operation, walk, packs});
  } else {
    device::map(queue, work, EachElement<Operation, false>{operation, walk, packs});
  }
}

}  // namespace bitgauge::kernels
