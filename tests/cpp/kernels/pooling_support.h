// Tensors, a reference and an error bound for the tests of pooling.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "bitgauge/pooling.h"
#include "core/dispatch.h"

namespace bitgauge::test {

enum class Layout : std::uint8_t { contiguous, channels_last, scattered };

/// A [N, C, D, H, W] tensor in any layout. Its memory starts as NaN, so a read of a gap shows, and so does a
/// value that was never written.
class Volume {
 public:
  Volume(DType dtype, const Dims& shape, Layout layout) {
    const std::array order =
        layout == Layout::channels_last ? std::array{1, 4, 3, 2, 0} : std::array{4, 3, 2, 1, 0};
    Dims strides = shape;
    std::int64_t extent = layout == Layout::scattered ? 2 : 1;
    for (const int axis : order) {
      strides[axis] = extent;
      extent = extent * shape[axis] + (layout == Layout::scattered ? 1 : 0);
    }
    memory = Tensor(dtype, {extent});
    std::ranges::fill(memory.bytes(), std::byte{0xFF});
    view = {memory.bytes().data(), dtype, shape, strides};
  }

  /// In row-major order.
  std::vector<double> values() const {
    std::vector<double> result;
    visit([&]<class T>(T& value) { result.push_back(static_cast<Accumulate<T>>(value)); });
    return result;
  }

  template <class Next>
  void fill(Next next) {
    visit([&]<class T>(T& value) { value = static_cast<T>(static_cast<Accumulate<T>>(next())); });
  }

  Tensor memory;
  MutableTensorView view;

 private:
  template <class Body>
  void visit(const Body& body) const {
    dispatch_float(view.dtype, "test", [&]<class T>(std::type_identity<T>) {
      for (std::int64_t i = 0, size = view.size(); i < size; ++i) {
        std::int64_t offset = 0;
        for (std::int64_t axis = 4, rest = i; axis >= 0; rest /= view.shape[axis--]) {
          offset += rest % view.shape[axis] * view.strides[axis];
        }
        body(view.as<T>()[offset]);
      }
    });
  }
};

/// The textbook loops, one axis at a time. Backward scatters, where the kernels gather.
inline std::vector<double> reference(std::vector<double> values, const Dims& input, const Dims& output,
                                     bool backward) {
  Dims shape = backward ? output : input;
  for (int axis = 2; axis < 5; ++axis) {
    const std::int64_t in = input[axis], out = output[axis], step = contiguous_strides(shape)[axis];
    const std::int64_t outer = std::ssize(values) / step / shape[axis];
    shape[axis] = backward ? in : out;
    std::vector<double> next(element_count(shape));
    for (std::int64_t block = 0; block < outer; ++block) {
      for (std::int64_t o = 0; o < out; ++o) {
        const std::int64_t begin = o * in / out, end = ((o + 1) * in + out - 1) / out;
        for (std::int64_t j = begin * step; j < end * step; ++j) {
          const std::int64_t at_input = block * in * step + j,
                             at_output = (block * out + o) * step + j % step;
          next[backward ? at_input : at_output] += values[backward ? at_output : at_input] / (end - begin);
        }
      }
    }
    values = std::move(next);
  }
  return values;
}

inline double unit_in_last_place(double value, DType dtype) {
  const int fraction_bits = std::array{10, 7, 23, 52}[static_cast<int>(dtype)];
  const int lowest_exponent = dtype == DType::float16 ? -14 : -126;
  return std::ldexp(1.0, std::max(std::ilogb(value), lowest_exponent) - fraction_bits);
}

struct Case {
  DType dtype;
  Dims input;
  Dims output;
  Layout source_layout = Layout::contiguous;
  Layout target_layout = Layout::contiguous;
};

/// One direction of a case, with its source and the right answer.
class Problem {
 public:
  template <class Next>
  Problem(const Case& test, bool backward, Next next)
      : source(test.dtype, backward ? test.output : test.input, test.source_layout),
        test_(test),
        backward_(backward),
        trace_(
            __FILE__, __LINE__,
            fmt::format("{} {} to {}, layouts {} and {}, backward {}", name_of(test.dtype),
                        to_string(test.input), to_string(test.output), static_cast<int>(test.source_layout),
                        static_cast<int>(test.target_layout), backward)) {
    source.fill(next);
    std::vector<double> values = source.values();
    expected_ = reference(values, test.input, test.output, backward);
    for (double& value : values) value = std::abs(value);
    magnitudes_ = reference(values, test.input, test.output, backward);
  }

  Volume target(DType dtype) const {
    return {dtype, backward_ ? test_.input : test_.output, test_.target_layout};
  }

  Volume solve(const Executor& executor, DType dtype) const {
    Volume result = target(dtype);
    (backward_ ? adaptive_average_pool_backward : adaptive_average_pool)(source.view, result.view, 3,
                                                                         executor);
    return result;
  }

  void expect_right(const Volume& result) const {
    const double relative = test_.dtype == DType::float64 ? 0x1p-36 : 0x1p-18;
    const std::vector<double> actual = result.values();
    for (std::size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected_[i],
                  unit_in_last_place(expected_[i], result.view.dtype) + relative * magnitudes_[i])
          << "at " << i;
    }
  }

  Volume source;

 private:
  Case test_;
  bool backward_;
  testing::ScopedTrace trace_;
  std::vector<double> expected_, magnitudes_;
};

}  // namespace bitgauge::test
