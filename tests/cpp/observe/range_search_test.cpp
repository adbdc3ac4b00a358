#include "observe/range_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "support/errors.h"

namespace bitgauge::observe {
namespace {

constexpr std::array all_methods{RangeMethod::mse, RangeMethod::minmax, RangeMethod::percentile,
                                 RangeMethod::entropy};

template <class Distribution>
std::vector<float> draw(Distribution distribution, int count, float shift = 0, float floor = -INFINITY) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float& value : values) value = std::max(floor, static_cast<float>(distribution(random)) + shift);
  return values;
}

Range search(const std::vector<float>& values, const RangeOptions& options) {
  Sketch sketch;
  sketch.observe({values.data(), DType::float32, {std::ssize(values)}});
  return search_range(sketch, options);
}

double squared_error(const std::vector<float>& values, double scale, int below, int steps) {
  double sum = 0;
  for (const float value : values) {
    const double error =
        value - scale * std::clamp<double>(std::nearbyint(value / scale), -below, steps - below);
    sum += error * error;
  }
  return sum;
}

TEST(RangeSearch, LeastSquaresMatchesBruteForceOnTheValues) {
  const std::array samples{
      draw(std::normal_distribution(), 4000), draw(std::normal_distribution(), 4001, 0, 0),
      draw(std::exponential_distribution(), 4002, -0.4F), draw(std::student_t_distribution(4.0), 4003)};
  for (const auto& values : samples) {
    for (const int levels : {4, 16, 256}) {
      for (const bool symmetric : {false, true}) {
        SCOPED_TRACE(testing::Message()
                     << values.size() << " values, " << levels << " levels, symmetric " << symmetric);
        const int steps = levels - 1;
        const auto [min, max] = std::ranges::minmax(values);
        double least = INFINITY;
        for (int k = 1; k <= 40; ++k) {
          const double scale = 2 * std::max(-min, max) / steps * k / 40;
          for (int below = 0; below <= steps; below += std::max(1, levels / 16)) {
            if (!symmetric || below == levels / 2)
              least = std::min(least, squared_error(values, scale, below, steps));
          }
        }
        const Range range = search(values, {.levels = levels, .symmetric = symmetric});
        const double scale = (range.max - range.min) / steps;
        const int below = symmetric ? levels / 2 : static_cast<int>(std::lround(-range.min / scale));
        EXPECT_LE(squared_error(values, scale, below, steps), 1.03 * least);
      }
    }
  }
}

TEST(RangeSearch, EntropyAndPercentileClipADistantOutlier) {
  for (const float outlier : {60.0F, 1e4F, -3.4e38F}) {
    auto values = draw(std::normal_distribution(), 50000);
    values[0] = outlier;
    for (const RangeMethod method : {RangeMethod::entropy, RangeMethod::percentile}) {
      const Range range = search(values, {.method = method});
      EXPECT_THAT(range.max, testing::AllOf(testing::Gt(2.5), testing::Lt(9))) << outlier;
      EXPECT_THAT(-range.min, testing::AllOf(testing::Gt(2.5), testing::Lt(9))) << outlier;
    }
  }
}

TEST(RangeSearch, PercentileTreatsBothTails) {
  auto values = draw(std::lognormal_distribution(), 100000, -3);
  const Range range = search(values, {.method = RangeMethod::percentile, .percentile = 99});
  std::ranges::sort(values);
  EXPECT_NEAR(range.min, values[1000], 0.02);
  EXPECT_NEAR(range.max, values[99000], 0.05);
}

TEST(RangeSearch, MoreBitsClipLess) {
  const auto values = draw(std::student_t_distribution(6.0), 200000);
  for (const RangeMethod method : {RangeMethod::mse, RangeMethod::entropy}) {
    const auto width = [&](int levels) {
      const Range range = search(values, {.method = method, .levels = levels});
      return range.max - range.min;
    };
    EXPECT_LT(width(8), width(256));
    EXPECT_LT(width(16), width(65536));
  }
}

TEST(RangeSearch, AwkwardValuesGiveAFiniteRangeThatKeepsThem) {
  const std::vector<std::vector<float>> cases{
      {5}, {-5, -5}, {0, 0, 0, 1e-40F}, {-3.4e38F, 3.4e38F}, {1, NAN, INFINITY}};
  for (const auto& values : cases) {
    double largest = 0;
    for (const float value : values)
      largest = std::isfinite(value) ? std::max<double>(largest, std::abs(value)) : largest;
    for (const RangeMethod method : all_methods) {
      const Range range = search(values, {.method = method});
      EXPECT_NEAR(std::max(-range.min, range.max) / largest, 1, 0.2)
          << values[0] << " by " << static_cast<int>(method);
    }
  }
  for (const RangeMethod method : all_methods) EXPECT_EQ(search({0, NAN}, {.method = method}), Range{});
}

TEST(RangeSearch, RefusesBadOptions) {
  EXPECT_THAT([] { search({1}, {.levels = 1}); }, test::throws<ValueError>("levels"));
  EXPECT_THAT([] { search({1}, {.percentile = 0.999}); }, test::throws<ValueError>("percentile", "0.999"));
}

}  // namespace
}  // namespace bitgauge::observe
