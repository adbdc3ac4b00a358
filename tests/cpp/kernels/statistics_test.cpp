#include <gtest/gtest.h>

#include "core/value_formulas.h"
#include "kernels/extremes.h"
#include "kernels/histogram.h"
#include "support/each_back_end.h"
#include "support/strided_values.h"

namespace bitgauge::kernels {
namespace {

template <class T>
std::vector<Extremes> extremes_by_loop(test::StridedValues<T>& values, std::optional<int> axis) {
  std::vector<Extremes> all(axis ? values.view().shape[*axis] : 1);
  values.for_each([&](const Dims& index) {
    const double value = static_cast<Accumulate<T>>(values[index]);
    Extremes& found = all[axis ? index[*axis] : 0];
    found.non_finite += std::isfinite(value) ? 0 : 1;
    if (std::isfinite(value) && value < found.min) found.min = value;
    if (std::isfinite(value) && value > found.max) found.max = value;
  });
  return all;
}

TEST(Extremes, EqualThoseOfAPlainLoop) {
  test::for_each_random_tensor([](auto& values, std::mt19937&) {
    const Extremes whole = extremes_by_loop(values, std::nullopt).front();
    test::for_each_back_end(
        [&](const Executor& executor) { EXPECT_EQ(find_extremes(values.view(), executor), whole); });
    for (int axis = 0; axis < 3; ++axis) {
      const std::vector<Extremes> channels = extremes_by_loop(values, axis);
      test::for_each_back_end([&](const Executor& executor) {
        EXPECT_EQ(find_channel_extremes(values.view(), axis, executor), channels);
      });
    }
  });
}

TEST(Extremes, FindOneOddValueAtEveryPlace) {
  test::for_each_back_end([](const Executor& executor) {
    // A twin pays for a whole block at each call.
    const std::int64_t sizes = dynamic_cast<const CudaExecutor*>(&executor) ? 24 : 150;
    for (std::int64_t size = 2; size < sizes; ++size) {
      for (std::int64_t place = 0; place < size; ++place) {
        std::vector<float> values(size, 1);
        const TensorView view(values.data(), DType::float32, {size});
        values[place] = 7;
        ASSERT_EQ(find_extremes(view, executor), (Extremes{1, 7, 0}));
        values[place] = NAN;
        ASSERT_EQ(find_extremes(view, executor), (Extremes{1, 1, 1}));
      }
    }
  });
}

TEST(Extremes, KnowOnlyOneZeroAndTakeEmptyTensors) {
  test::for_each_back_end([](const Executor& executor) {
    const std::vector<float> zeros(100, -0.0F);
    EXPECT_FALSE(std::signbit(find_extremes({zeros.data(), DType::float32, {100}}, executor).min));
    const TensorView empty(nullptr, DType::float32, {0, 2});
    EXPECT_TRUE(find_extremes(empty, executor).empty());
    EXPECT_EQ(find_channel_extremes(empty, 1, executor), std::vector<Extremes>(2));
  });
}

TEST(Histogram, CountsByTheScalarFormula) {
  test::for_each_random_tensor([]<class T>(test::StridedValues<T>& values, std::mt19937& random) {
    const Extremes extremes = find_extremes(values.view(), serial_executor());
    const formulas::Interval range{formulas::saturate(extremes.min), formulas::saturate(extremes.max)};
    const auto bins = static_cast<std::int32_t>(1 + random() % 3000);
    std::vector<std::int64_t> expected(bins);
    values.for_each([&](const Dims& index) {
      const auto value = static_cast<float>(values[index]);
      if (std::isfinite(value)) ++expected[formulas::Bins(range, bins).of(value)];
    });
    test::for_each_back_end([&](const Executor& executor) {
      EXPECT_EQ(count_into_bins(values.view(), range, bins, executor), expected);
    });
  });
}

TEST(Histogram, SpansTheWholeOfFloat32) {
  const std::vector<float> values{-FLT_MAX, -1e38F, 0, 1, 1e38F, FLT_MAX};
  const TensorView view(values.data(), DType::float32, {6});
  test::for_each_back_end([&](const Executor& executor) {
    EXPECT_EQ(count_into_bins(view, {-FLT_MAX, FLT_MAX}, 5, executor),
              (std::vector<std::int64_t>{1, 1, 2, 1, 1}));
  });
}

}  // namespace
}  // namespace bitgauge::kernels
