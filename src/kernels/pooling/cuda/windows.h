// Windows as a GPU thread finds and sums them.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "device/elements.h"
#include "device/launch.h"
#include "kernels/pooling/cuda/kernels.h"

// For loops of a few rounds, where unrolling only adds code and registers.
#ifdef __CUDA_ARCH__
#define BITGAUGE_NO_UNROLL _Pragma("unroll 1")
#else
#define BITGAUGE_NO_UNROLL
#endif

namespace bitgauge::pooling::cuda {

using device::Pack;

/// Divides numbers that are not negative. A result needs a dozen divisions, each of which would cost a GPU
/// more than a load and its additions, so those of 32 bits are multiplications (Granlund and Montgomery).
template <class Index>
class Divisor {
 public:
  explicit Divisor(std::int64_t value) : value_(static_cast<Index>(value)) {
    if constexpr (sizeof(Index) == 4) {
      const auto wide = static_cast<std::uint64_t>(value);
      shift_ = std::bit_width(wide - 1);
      multiplier_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - wide) << 32) / wide + 1);
    }
  }

  BITGAUGE_HOST_DEVICE Index value() const { return value_; }
  BITGAUGE_HOST_DEVICE Index quotient(Index dividend) const {
    if constexpr (sizeof(Index) == 4) {
      const auto number = static_cast<std::uint32_t>(dividend);
      return (static_cast<std::uint32_t>(std::uint64_t{number} * multiplier_ >> 32) + number) >> shift_;
    } else {
      return dividend / value_;
    }
  }
  /// Returns the remainder, and leaves the quotient in `position`.
  BITGAUGE_HOST_DEVICE Index take(Index& position) const {
    const Index whole = position;
    position = quotient(whole);
    return whole - position * value_;
  }

 private:
  Index value_;
  std::uint32_t multiplier_ = 0;
  int shift_ = 0;
};

template <class Index>
struct Span {
  Index begin;
  Index length;
};

/// An Axis, ready to be divided by.
template <class Index>
struct FastAxis {
  Divisor<Index> source, target;
  Index source_stride, target_stride;

  FastAxis(const Axis& axis)
      : source(axis.source),
        target(axis.target),
        source_stride(static_cast<Index>(axis.source_stride)),
        target_stride(static_cast<Index>(axis.target_stride)) {}

  /// The sources of target `index`.
  BITGAUGE_HOST_DEVICE Span<Index> window(Index index) const { return overlap(index, source, target); }
  /// The targets that have source `index` in their window.
  BITGAUGE_HOST_DEVICE Span<Index> fan_out(Index index) const { return overlap(index, target, source); }

 private:
  BITGAUGE_HOST_DEVICE static Span<Index> overlap(Index index, const Divisor<Index>& theirs,
                                                  const Divisor<Index>& ours) {
    const Index start = index * theirs.value(), begin = ours.quotient(start);
    return {begin, ours.quotient(start + theirs.value() - 1) + 1 - begin};
  }
};

/// The power of two by which every term is multiplied, so that a sum of `count` terms cannot overflow. It
/// costs nothing in a fused multiply-add, and is exact unless the product is subnormal.
template <class Real>
Real scale_for(std::int64_t count) {
  return std::ldexp(Real{1}, -static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1))));
}

/// Rounds into a tensor whose type is known only at run time.
template <class Real>
BITGAUGE_HOST_DEVICE void store(void* tensor, DType dtype, std::int64_t offset, Real sum, Real divisor) {
  if (dtype == DType::float64) {
    static_cast<double*>(tensor)[offset] = static_cast<double>(sum) / divisor;
    return;
  }
  const auto value = static_cast<float>(sum / divisor);
  if (dtype == DType::float32) static_cast<float*>(tensor)[offset] = value;
  if (dtype == DType::float16) static_cast<Float16*>(tensor)[offset] = device::narrow<Float16>(value);
  if (dtype == DType::bfloat16) static_cast<BFloat16*>(tensor)[offset] = device::narrow<BFloat16>(value);
}

/// One lane's share of a box: positions `lane`, `lane + lanes` and so on. It divides only at the start.
template <class Index, int axes>
class Share {
 public:
  /// Innermost axis first.
  using Point = std::array<Index, axes>;

  BITGAUGE_HOST_DEVICE Share(const Point& lengths, Index lane, Index lanes)
      : lengths_(lengths), at_(point_of(lane)), step_(point_of(lanes)), lanes_(lanes) {
    BITGAUGE_UNROLL
    for (int axis = 0; axis < axes; ++axis) left_ *= lengths[axis];
    left_ -= lane;
  }

  /// Adds each pack at `corner[offset(point)]`, times `weight(point)`, to `sums`.
  template <class T, class Real, std::size_t n, class Offset, class Weight>
  BITGAUGE_HOST_DEVICE void add(std::array<Real, n>& sums, const T* corner, const Offset& offset,
                                const Weight& weight) {
    // A batch has no branch among its loads, so they are all issued before the first is waited for.
    const auto batch = [&](auto size) {
      constexpr int count = decltype(size)::value;
      Index offsets[count];
      Real weights[count];
      BITGAUGE_UNROLL
      for (int k = 0; k < count; ++k, advance()) {
        offsets[k] = offset(at_);
        weights[k] = weight(at_);
      }
      Pack<T, n> packs[count];
      BITGAUGE_UNROLL
      for (int k = 0; k < count; ++k) packs[k] = Pack<T, n>::load(corner + offsets[k]);
      BITGAUGE_UNROLL
      for (int k = 0; k < count; ++k) {
        BITGAUGE_UNROLL
        for (std::size_t i = 0; i < n; ++i)
          sums[i] = std::fma(device::widen(packs[k].at[i]), weights[k], sums[i]);
      }
    };
    BITGAUGE_NO_UNROLL
    while (left_ > (load_batch - 1) * lanes_) batch(std::integral_constant<int, load_batch>{});
    BITGAUGE_NO_UNROLL
    while (left_ > 0) batch(std::integral_constant<int, 1>{});
  }

 private:
  BITGAUGE_HOST_DEVICE Point point_of(Index position) const {
    using Unsigned = std::make_unsigned_t<Index>;
    Point point;
    BITGAUGE_UNROLL
    for (int axis = 0; axis + 1 < axes; ++axis) {
      const Index length = lengths_[axis];
      const Index rest =
          position < length ? 0 : static_cast<Unsigned>(position) / static_cast<Unsigned>(length);
      point[axis] = position - rest * length;
      position = rest;
    }
    point[axes - 1] = position;
    return point;
  }

  BITGAUGE_HOST_DEVICE void advance() {
    left_ -= lanes_;
    bool carry = false;
    BITGAUGE_UNROLL
    for (int axis = 0; axis < axes; ++axis) {
      at_[axis] += step_[axis] + carry;
      carry = axis + 1 < axes && at_[axis] >= lengths_[axis];
      if (carry) at_[axis] -= lengths_[axis];
    }
  }

  Point lengths_, at_, step_;
  Index lanes_;
  Index left_ = 1;
};

}  // namespace bitgauge::pooling::cuda
