// From a position to where it lies in tensors of any strides.
#pragma once

#include <array>
#include <cstdint>

#include "core/host_device.h"
#include "core/strided_loop.h"

namespace bitgauge::device {

struct Division {
  std::int64_t quotient;
  std::int64_t remainder;
};

/// For numbers that are not negative. A GPU divides several times faster when both fit 32 bits.
BITGAUGE_HOST_DEVICE inline Division divide(std::int64_t dividend, std::int64_t divisor) {
  const std::int64_t quotient = ((dividend | divisor) >> 32) == 0 ? static_cast<std::uint32_t>(dividend) /
                                                                        static_cast<std::uint32_t>(divisor)
                                                                  : dividend / divisor;
  return {quotient, dividend - quotient * divisor};
}

/// A StridedLoop in a form that a kernel can take. Axis 0 is the innermost.
template <int operands>
struct Walk {
  using Offsets = std::array<std::int64_t, operands>;

  explicit Walk(const StridedLoop& loop) : size(loop.size()), rank(loop.lengths().size()) {
    for (int axis = 0; axis < rank; ++axis) {
      lengths[axis] = loop.lengths()[axis];
      for (int k = 0; k < operands; ++k) strides[axis][k] = loop.strides(k)[axis];
    }
  }

  /// Whether an operand moves by multiples of `width` along each axis from `first_axis` outwards.
  bool steps_by(int operand, int width, int first_axis) const {
    for (int axis = first_axis; axis < rank; ++axis) {
      if (strides[axis][operand] % width != 0) return false;
    }
    return true;
  }

  /// Whether each `width` positions, but for a tail, are neighbours in an operand and start at a multiple.
  bool has_packs(int operand, int width) const {
    return strides[0][operand] == 1 && (rank == 1 || lengths[0] % width == 0) && steps_by(operand, width, 1);
  }

  /// Where each operand has the element at `position`, which is below `size`.
  BITGAUGE_HOST_DEVICE Offsets operator[](std::int64_t position) const {
    Offsets offsets{};
#ifdef __CUDA_ARCH__
#pragma unroll 1  // The rank is seldom above 2.
#endif
    for (int axis = 0; axis < rank; ++axis) {
      const Division split = axis + 1 < rank ? divide(position, lengths[axis]) : Division{0, position};
      for (int k = 0; k < operands; ++k) offsets[k] += split.remainder * strides[axis][k];
      position = split.quotient;
    }
    return offsets;
  }

  std::int64_t size;
  int rank;
  std::array<std::int64_t, Dims::max_rank> lengths{};
  std::array<Offsets, Dims::max_rank> strides{};
};

}  // namespace bitgauge::device
