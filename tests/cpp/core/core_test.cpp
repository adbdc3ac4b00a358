#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "core/fail.h"
#include "core/half.h"
#include "core/parallel.h"
#include "core/strided_loop.h"
#include "core/thread_executor.h"
#include "support/errors.h"

namespace bitgauge {
namespace {

template <class Half>
void expect_nearest_even(std::uint16_t infinity) {
  const auto value_of = [](int bits) { return float{std::bit_cast<Half>(static_cast<std::uint16_t>(bits))}; };
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float low = value_of(bits);
    const float middle = low + (value_of(bits + 1) - low) / 2;
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(-low).bits, bits | 0x8000);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Half(INFINITY).bits, infinity);
  EXPECT_EQ(value_of(infinity), INFINITY);
  EXPECT_TRUE(std::isnan(float{Half(NAN)}));
}

TEST(Half, RoundsToNearestEven) {
  expect_nearest_even<Float16>(0x7C00);
  expect_nearest_even<BFloat16>(0x7F80);
  EXPECT_EQ(Float16(65504.0F).bits, 0x7BFF);
  EXPECT_EQ(Float16(65520.0F).bits, 0x7C00);
  EXPECT_EQ(Float16(0x1p-24F).bits, 1);
  EXPECT_EQ(BFloat16(1.0F).bits, 0x3F80);
}

TEST(StridedLoop, VisitsEveryElementOnce) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Dims shape;
    std::array<Dims, 2> strides;
    for (unsigned axis = random() % 5; axis > 0; --axis) {
      shape.push_back(1 + random() % 4);
      for (Dims& each : strides) each.push_back(static_cast<int>(random() % 16) - 3);
    }
    if (seed % 3 == 0) strides[0] = contiguous_strides(shape);
    if (seed % 6 == 0) strides[1] = strides[0];

    using Pair = std::array<std::int64_t, 2>;
    std::vector<Pair> expected(element_count(shape));
    for (std::size_t position = 0; position < expected.size(); ++position) {
      std::int64_t rest = position;
      for (int axis = 0; axis < shape.size(); rest /= shape[axis++]) {
        for (int k : {0, 1}) expected[position][k] += rest % shape[axis] * strides[k][axis];
      }
    }

    const StridedLoop loop(shape, strides);
    std::vector<Pair> visited;
    parallel_parts(serial_executor(), loop.size(), 3, [&](auto, auto begin, auto end) {
      loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
        for (int i = 0; i < count; ++i) {
          visited.push_back({offsets[0] + i * loop.run_stride(0), offsets[1] + i * loop.run_stride(1)});
        }
      });
    });
    std::ranges::sort(expected);
    std::ranges::sort(visited);
    ASSERT_EQ(visited, expected);
  }
}

TEST(StridedLoop, ChannelsLastIsOneRun) {
  const StridedLoop loop(TensorView(nullptr, DType::float32, {2, 3, 4, 5}, {60, 1, 15, 3}));
  EXPECT_EQ(loop.run_length(), 120);
  EXPECT_EQ(loop.run_stride(0), 1);
}

TEST(Parallel, CarriesAnExceptionToTheCaller) {
  const auto body = [](std::int64_t index) {
    if (index == 5) fail("task {}", index);
  };
  EXPECT_THAT([&] { parallel_for(ThreadExecutor(3), 9, body); }, test::throws("task 5"));
}

TEST(Tensor, RefusesShapesThatOverflow) {
  EXPECT_THAT([] { element_count({1LL << 40, 1LL << 40}); }, test::throws<ValueError>("2^63"));
  EXPECT_THAT([] { element_count({2, -1}); }, test::throws<ValueError>("negative"));
}

TEST(Messages, EscapeWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J \"b\"\n\xff é"), "a\\x1b[2J \"b\"\\n\\xff é");
  EXPECT_EQ(printable(quote("a\tb")), "\"a\\tb\"");
}

}  // namespace
}  // namespace bitgauge
