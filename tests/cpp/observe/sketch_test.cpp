#include "observe/sketch.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "core/half.h"
#include "core/thread_executor.h"
#include "support/each_target.h"
#include "support/errors.h"

namespace bitgauge::observe {
namespace {

/// Bins with frexp, so that it shares no bit arithmetic with the kernel.
void count_slowly(float value, kernels::SketchCounts& counts) {
  if (!std::isfinite(value)) {
    ++counts.non_finite;
    return;
  }
  counts.min = std::min(counts.min, value);
  counts.max = std::max(counts.max, value);
  if (value == 0) {
    ++counts.zeros;
    return;
  }
  int exponent = 0;
  const double fraction = std::frexp(std::abs(double{value}), &exponent);
  const int octave = std::max(exponent + 126, 0);
  const double position = octave > 0 ? 2 * fraction - 1 : std::ldexp(fraction, exponent + 126);
  ++counts.octaves[octave + (value < 0 ? 256 : 0)][static_cast<int>(position * 256)];
}

template <class T>
void expect_exact_counts(DType dtype) {
  const std::array special{0.0F, -0.0F, INFINITY, -INFINITY, NAN, 3e38F, -3e38F, 1e-42F, -1e-7F};
  unsigned seed = 0;
  for (const std::int64_t size : {0, 1, 255, 256, 257, 1023, 1031, 70001}) {
    for (const std::int64_t stride : {1, 3}) {
      SCOPED_TRACE(++seed);
      std::mt19937 random(seed);
      std::normal_distribution<float> normal(seed % 3 == 0 ? 9 : 0);
      std::vector<T> values(size * stride + 1);
      for (T& value : values)
        value = T(seed % 3 == 1 && random() % 8 == 0 ? special[random() % special.size()] : normal(random));
      kernels::SketchCounts expected;
      for (std::int64_t i = 0; i < size; ++i)
        count_slowly(static_cast<float>(values[1 + i * stride]), expected);

      test::for_each_target([&] {
        Sketch sketch;
        sketch.observe({values.data() + 1, dtype, {size}, {stride}}, ThreadExecutor(3));
        EXPECT_TRUE(sketch.counts() == expected);
      });
    }
  }
}

TEST(Sketch, CountsEveryTypeExactlyOnEveryTarget) {
  expect_exact_counts<float>(DType::float32);
  expect_exact_counts<double>(DType::float64);
  expect_exact_counts<Float16>(DType::float16);
  expect_exact_counts<BFloat16>(DType::bfloat16);
}

TEST(Sketch, MergesToWhatOnePassGives) {
  std::mt19937 random(1);
  std::vector<float> values(5000);
  for (float& value : values) value = std::cauchy_distribution<float>()(random);
  Sketch whole;
  Sketch first;
  Sketch second;
  whole.observe({values.data(), DType::float32, {5000}});
  first.observe({values.data(), DType::float32, {100}});
  second.observe({values.data() + 100, DType::float32, {4900}});
  second.merge(first);
  EXPECT_TRUE(second == whole);
  EXPECT_EQ(whole.finite(), 5000);
}

TEST(Sketch, RaisedToAFloorIsTheSketchOfTheRaisedValues) {
  std::mt19937 random(0);
  for (const float mean : {-500.0F, -3.0F, 50.0F}) {
    for (const float floor : {-0.1F, -3.0F, -4.0F, -1e6F}) {
      std::normal_distribution<float> normal(mean, 4);
      kernels::SketchCounts seen;
      kernels::SketchCounts raised;
      for (int i = 0; i < 500; ++i) {
        const float value = normal(random);
        count_slowly(value, seen);
        count_slowly(std::max(value, floor), raised);
      }
      EXPECT_EQ(Sketch(seen).raised_to(floor), Sketch(raised)) << mean << " " << floor;
    }
  }
}

TEST(Sketch, KeepsFloat64BeyondFloat32Finite) {
  const std::array values{-1e300, 1.0};
  Sketch sketch;
  sketch.observe({values.data(), DType::float64, {2}});
  EXPECT_EQ(sketch.counts().min, -std::numeric_limits<float>::max());
  EXPECT_EQ(sketch.finite(), 2);
}

TEST(Sketch, RefusesStateThatNoValuesGive) {
  const std::array values{-2.0F, 0.0F, 3.0F};
  Sketch sketch;
  sketch.observe({values.data(), DType::float32, {3}});
  EXPECT_TRUE(Sketch(sketch.counts()) == sketch);

  const auto restore = [&](auto change) {
    return [counts = sketch.counts(), change] {
      auto changed = counts;
      change(changed);
      const Sketch restored(changed);
    };
  };
  EXPECT_THAT(restore([](auto& counts) { counts.zeros = -1; }), test::throws<ValueError>("count"));
  EXPECT_THAT(restore([](auto& counts) { counts.max = 9; }), test::throws<ValueError>("extremes"));
  EXPECT_THAT(restore([](auto& counts) { counts.octaves[255][0] = 1; }),
              test::throws<ValueError>("octave 255"));
}

}  // namespace
}  // namespace bitgauge::observe
