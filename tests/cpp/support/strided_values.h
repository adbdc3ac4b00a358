// Random float tensors in awkward layouts, for testing kernels against plain loops.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "core/dispatch.h"
#include "core/fail.h"

namespace bitgauge::test {

/// A tensor of three axes that owns exactly the memory it spans, so that the sanitizers see any overrun.
template <class T>
class StridedValues {
 public:
  /// The order of the axes in memory is random, and so are gaps and directions. The values are zero.
  StridedValues(DType dtype, const Dims& shape, std::mt19937& random)
      : dtype_(dtype), shape_(shape), strides_(shape) {
    std::array order{0, 1, 2};
    std::ranges::shuffle(order, random);
    std::int64_t stride = random() % 6 == 0 ? 2 : 1;
    std::int64_t span = 1;
    for (const int axis : order) {
      const bool backwards = random() % 8 == 0;
      strides_[axis] = backwards ? -stride : stride;
      origin_ += backwards ? stride * (shape[axis] - 1) : 0;
      span += stride * (shape[axis] - 1);
      stride = stride * shape[axis] + (random() % 4 == 0 ? 3 : 0);
    }
    memory_.resize(span, T(0));
  }

  MutableTensorView view() { return {memory_.data() + origin_, dtype_, shape_, strides_}; }
  T& operator[](const Dims& index) {
    return memory_[std::inner_product(index.begin(), index.end(), strides_.begin(), origin_)];
  }

  /// Calls `body(index)` for each element.
  template <class Body>
  void for_each(const Body& body) const {
    for (std::int64_t k = 0; k < element_count(shape_); ++k) {
      body(Dims{k / shape_[2] / shape_[1], k / shape_[2] % shape_[1], k % shape_[2]});
    }
  }

 private:
  DType dtype_;
  Dims shape_;
  Dims strides_;
  std::int64_t origin_ = 0;
  std::vector<T> memory_;
};

/// Calls `body(values, random)` on tensors of each float type, from one element to enough for several
/// threads. They hold zeros and exact halves, and every other one also holds NaN, infinities and huge values.
template <class Body>
void for_each_random_tensor(const Body& body) {
  for (int seed = 0; seed < 160; ++seed) {
    std::mt19937 random(seed);
    const auto dtype = static_cast<DType>(seed % 4);
    const auto length = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
    const Dims shape = seed < 8 ? Dims{3, 37, 650} : Dims{length(4), length(20), length(70)};
    SCOPED_TRACE(fmt::format("seed {}: {} {}", seed, name_of(dtype), to_string(shape)));
    dispatch_float(dtype, "test", [&]<class T>(std::type_identity<T>) {
      StridedValues<T> values(dtype, shape, random);
      std::normal_distribution<Accumulate<T>> normal(1, 4);
      const std::array<float, 8> special{0, -0.0F, 2.5F, -0.125F, NAN, INFINITY, -INFINITY, -3e38F};
      const unsigned kinds = seed / 4 % 2 == 0 ? 4 : 8;
      values.for_each([&](const Dims& index) {
        values[index] = T(random() % 16 == 0 ? special[random() % kinds] : normal(random));
      });
      body(values, random);
    });
  }
}

}  // namespace bitgauge::test
