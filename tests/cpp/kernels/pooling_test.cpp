#include "bitgauge/pooling.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "core/dispatch.h"
#include "kernels/pooling/window.h"
#include "support/each_target.h"
#include "support/errors.h"
#include "support/thread_executor.h"

namespace bitgauge {
namespace {

using test::throws;
using testing::Each;
using testing::ElementsAre;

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
std::vector<double> reference(std::vector<double> values, const Dims& input, const Dims& output,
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

double unit_in_last_place(double value, DType dtype) {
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

/// Checks accuracy, and that threads change no bit, in one direction on every instruction set.
template <class Next>
void check(const Case& test, bool backward, Next next) {
  SCOPED_TRACE(fmt::format("{} {} to {}, layouts {} and {}, backward {}", name_of(test.dtype),
                           to_string(test.input), to_string(test.output),
                           static_cast<int>(test.source_layout), static_cast<int>(test.target_layout),
                           backward));
  Volume source(test.dtype, backward ? test.output : test.input, test.source_layout);
  source.fill(next);
  std::vector<double> values = source.values();
  const std::vector<double> expected = reference(values, test.input, test.output, backward);
  for (double& value : values) value = std::abs(value);
  const std::vector<double> magnitudes = reference(values, test.input, test.output, backward);
  const double relative = test.dtype == DType::float64 ? 0x1p-36 : 0x1p-18;

  const auto pool = backward ? adaptive_average_pool_backward : adaptive_average_pool;
  test::for_each_target([&] {
    Volume serial(test.dtype, backward ? test.input : test.output, test.target_layout);
    Volume threaded(test.dtype, serial.view.shape, test.target_layout);
    pool(source.view, serial.view, 3, serial_executor());
    pool(source.view, threaded.view, 3, test::ThreadExecutor(3));
    ASSERT_TRUE(std::ranges::equal(serial.memory.bytes(), threaded.memory.bytes()));
    const std::vector<double> actual = serial.values();
    for (std::size_t i = 0; i < actual.size(); ++i) {
      ASSERT_NEAR(actual[i], expected[i],
                  unit_in_last_place(expected[i], test.dtype) + relative * magnitudes[i])
          << "at " << i;
    }
  });
}

TEST(PoolingWindows, StartAtTheFloorAndEndAtTheCeiling) {
  using pooling::Window;
  static_assert(pooling::Axis{10, 3}.window(0) == Window{0, 4});
  static_assert(pooling::Axis{10, 3}.window(1) == Window{3, 7});
  static_assert(pooling::Axis{10, 3}.window(2) == Window{6, 10});
  static_assert(pooling::Axis{1LL << 40, 3}.window(2).end == 1LL << 40);
  const std::array input{1.0F, 5.0F};
  std::array<float, 4> output{};
  adaptive_average_pool({input.data(), DType::float32, {1, 2}}, {output.data(), DType::float32, {1, 4}}, 1);
  EXPECT_THAT(output, ElementsAre(1, 1, 5, 5));
}

TEST(PoolingWindows, AreMutualAndNoLongerThanTheBound) {
  for (std::int64_t in = 1; in < 30; ++in) {
    for (std::int64_t out = 1; out < 30; ++out) {
      const pooling::Axis forward{in, out}, backward{out, in};
      for (std::int64_t k = 0; k < in * out; ++k) {
        const std::int64_t i = k % in, o = k / in;
        ASSERT_EQ(forward.window(o).begin <= i && i < forward.window(o).end,
                  backward.window(i).begin <= o && o < backward.window(i).end);
        ASSERT_LE(forward.window(o).length(), forward.longest_window());
      }
    }
  }
}

TEST(Pooling, MatchesTheDefinitionForRandomShapesAndLayouts) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](std::initializer_list<std::int64_t> choices) {
      return choices.begin()[random() % choices.size()];
    };
    const auto length = [&](unsigned most) {
      return pick({1, 1 + static_cast<std::int64_t>(random() % most), 2, most});
    };
    const std::int64_t batch = pick({1, 2}), channels = pick({1, 2, 3, 9, 17});
    const auto layout = static_cast<Layout>(random() % 3);
    const Case test{static_cast<DType>(random() % 4),
                    {batch, channels, length(5), length(11), length(70)},
                    {batch, channels, length(4), length(7), length(33)},
                    layout,
                    random() % 3 == 0 ? static_cast<Layout>(random() % 3) : layout};
    std::normal_distribution<double> normal(seed % 2);
    for (const bool backward : {false, true}) check(test, backward, [&] { return normal(random); });
  }
}

TEST(Pooling, StaysAccurateForLongWindowsAlongEachAxis) {
  // Equal values round the same way at every addition, which is the worst case for a plain sum.
  const std::vector<std::pair<Dims, Dims>> shapes{{{1, 1, 1, 1, 300'001}, {1, 1, 1, 1, 1}},
                                                  {{1, 2, 3, 2, 40'003}, {1, 2, 2, 1, 2}},
                                                  {{1, 3, 1, 30'001, 3}, {1, 3, 1, 1, 2}},
                                                  {{1, 2, 150, 90, 9}, {1, 2, 1, 2, 2}},
                                                  {{1, 2, 1, 2, 20'011}, {1, 2, 1, 1, 4999}}};
  for (const auto& [large, small] : shapes) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last, Layout::scattered}) {
      check({DType::float32, large, small, layout, layout}, false, [] { return 0.1; });
      check({DType::float32, small, large, layout, layout}, true, [] { return 0.1; });
      std::mt19937 random(element_count(large));
      check({DType::float16, large, small, layout, layout}, true, [&] { return random() % 60'000; });
      check({DType::bfloat16, large, small, layout, layout}, false, [&] { return random() % 100; });
    }
  }
}

TEST(Pooling, SurvivesSumsThatOverflowFloat32) {
  for (const DType dtype : {DType::bfloat16, DType::float32}) {
    for (const Layout layout : {Layout::contiguous, Layout::channels_last}) {
      for (const std::int64_t size : {1, 3}) {
        check({dtype, {1, 2, 4, 5, 40}, {1, 2, size, size, size}, layout, layout}, false,
              [] { return 3e38; });
      }
    }
  }
}

TEST(Pooling, KeepsNanAndInfinityInsideTheirWindows) {
  const std::array input{NAN, 1.0F, 2.0F, 4.0F, 5.0F, INFINITY};
  std::array<float, 3> output{};
  adaptive_average_pool({input.data(), DType::float32, {1, 6}}, {output.data(), DType::float32, {1, 3}}, 1);
  EXPECT_THAT(output, ElementsAre(testing::IsNan(), 3, INFINITY));
}

TEST(Pooling, ReadsNegativeAndZeroStrides) {
  const std::array input{0.0F, 1.0F, 2.0F, 3.0F, 4.0F};
  std::array<float, 6> output{};
  adaptive_average_pool({&input.back(), DType::float32, {2, 5}, {0, -1}},
                        {output.data(), DType::float32, {2, 3}}, 1);
  EXPECT_THAT(output, ElementsAre(3.5, 2, 0.5, 3.5, 2, 0.5));
}

TEST(Pooling, GivesAZeroGradientForAnEmptyOutput) {
  std::vector<float> gradient(12, 1);
  adaptive_average_pool_backward({nullptr, DType::float32, {2, 0, 5}},
                                 {gradient.data(), DType::float32, {2, 2, 3}}, 2);
  EXPECT_THAT(gradient, Each(0));
}

TEST(Pooling, RefusesWhatItCannotPool) {
  const auto pool = [](const Dims& input, const Dims& output, int axes, DType dtype = DType::float32) {
    return [=] { adaptive_average_pool({nullptr, dtype, input}, {nullptr, DType::float32, output}, axes); };
  };
  EXPECT_THAT(pool({4, 4}, {2, 2}, 2), throws<ValueError>("rank 3 or 4", "[4, 4]"));
  EXPECT_THAT(pool({1, 4}, {1, 2}, 0), throws<ValueError>("1, 2 or 3 axes"));
  EXPECT_THAT(pool({1, 4, 0}, {1, 2, 2}, 2), throws<ValueError>("axis 2", "empty"));
  EXPECT_THAT(pool({1, 4}, {1, -2}, 1), throws<ValueError>("negative"));
  EXPECT_THAT(pool({3, 4}, {2, 2}, 1), throws<ValueError>("[3, 4]", "[2, 2]"));
  EXPECT_THAT(pool({1, 1LL << 40}, {1, 1LL << 40}, 1), throws<ValueError>("2^63"));
  EXPECT_THAT(pool({1, 4}, {1, 2}, 1, DType::int32), throws<TypeError>("int32"));
  EXPECT_THAT(pool({1, 4}, {1, 2}, 1, DType::float64), throws<TypeError>("float64"));
}

}  // namespace
}  // namespace bitgauge
