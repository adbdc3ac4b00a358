#include "kernels/logits.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/row_errors.h"
#include "support/each_target.h"

namespace bitgauge::kernels {
namespace {

std::vector<float> with_noise(std::vector<float> values, float deviation, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> draw(0, deviation);
  for (float& value : values) value += draw(random);
  return values;
}

double log_sum(const std::vector<float>& logits, double factor) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(factor * logit);
  return std::log(sum);
}

void expect_float64(const std::vector<float>& theirs, const std::vector<float>& ours, float factor) {
  const double their_offset = log_sum(theirs, factor);
  const double our_offset = log_sum(ours, factor);
  double divergence = 0;
  double entropy = 0;
  for (std::size_t at = 0; at < theirs.size(); ++at) {
    const double own = double{factor} * theirs[at] - their_offset;
    divergence += std::exp(own) * (own - (double{factor} * ours[at] - our_offset));
    entropy -= std::exp(own) * own;
  }
  const LogitFigures found = compare_logits(theirs, ours, factor).value_or(LogitFigures());
  EXPECT_NEAR(found.divergence, divergence, 1e-4 * divergence + 2e-7);
  EXPECT_NEAR(found.entropy, entropy, 1e-5);
  EXPECT_NEAR(found.theirs.offset, their_offset, 1e-5);
  EXPECT_NEAR(found.ours.offset, our_offset, 1e-5);
  EXPECT_EQ(found.theirs.best, std::ranges::max_element(theirs) - theirs.begin());
  EXPECT_EQ(found.ours.best, std::ranges::max_element(ours) - ours.begin());
}

TEST(Logits, AgreeWithFloat64AtAnyLength) {
  test::for_each_target([] {
    for (const unsigned length : {1, 2, 7, 33, 257, 50'257}) {
      SCOPED_TRACE(length);
      const std::vector<float> theirs = with_noise(std::vector<float>(length, -20), 2.5, length);
      for (const float error : {0.01F, 1.0F}) expect_float64(theirs, with_noise(theirs, error, 0), 1);
      expect_float64(theirs, with_noise(theirs, 0.3F, 0), 0.5);
      EXPECT_EQ(compare_logits(theirs, theirs).value_or(LogitFigures{.divergence = 1}).divergence, 0);
    }
  });
}

TEST(Logits, ValuesThatAreNotFiniteCostAFiniteAmount) {
  test::for_each_target([] {
    using Row = std::vector<float>;
    const auto divergence = [](const Row& theirs, const Row& ours) {
      return compare_logits(theirs, ours).value_or(LogitFigures{.divergence = -1}).divergence;
    };
    EXPECT_FALSE(compare_logits(Row{1, 2, NAN}, Row{1, 2, 3}));
    EXPECT_EQ(divergence({1, -INFINITY, 2}, {1, -INFINITY, 2}), 0);
    EXPECT_NEAR(divergence({40, 0, 0}, {NAN, 0, 0}), std::log(2) - least_logit, 1e-4);
    EXPECT_NEAR(divergence({40, 0, 0}, {NAN, NAN, NAN}), std::log(3), 1e-4);
    EXPECT_NEAR(divergence({40, 0, 0}, {0, INFINITY, 0}), std::log(3), 1e-4);
  });
}

TEST(RowErrors, AgreeWithPlainLoops) {
  constexpr std::size_t length = 1'031;
  const std::vector<float> theirs = with_noise(std::vector<float>(3 * length, 5), 2, 1);
  const std::vector<float> ours = with_noise(theirs, 0.1F, 2);
  const std::vector<double> centres(ours.begin(), ours.begin() + length);
  std::vector<RowPair> rows;
  RowErrors expected(length);
  double sum = 0;
  for (std::size_t at = 0; at < theirs.size(); ++at) {
    const std::size_t c = at % length;
    if (c == 0) rows.push_back({&theirs[at], &ours[at], 0.5 * static_cast<double>(rows.size()), 0.25});
    const double x = theirs[at];
    const double y = ours[at];
    const double shifted = x - rows.back().their_shift;
    expected.first[c] += shifted - centres[c];
    expected.second[c] += (shifted - centres[c]) * (shifted - centres[c]);
    expected.noise[c] += (y - 0.25 - shifted) * (y - 0.25 - shifted);
    expected.product += x * y;
    expected.their_square += x * x;
    expected.our_square += y * y;
    sum += x;
  }
  test::for_each_target([&] {
    RowErrors found(length);
    add_row_errors(rows, centres, found);
    EXPECT_EQ(found.first, expected.first);
    EXPECT_EQ(found.second, expected.second);
    EXPECT_EQ(found.noise, expected.noise);
    EXPECT_NEAR(found.product, expected.product, 1e-7);
    EXPECT_NEAR(found.their_square, expected.their_square, 1e-7);
    EXPECT_NEAR(found.our_square, expected.our_square, 1e-7);
    EXPECT_NEAR(sum_of(theirs), sum, 1e-8);
  });
}

}  // namespace
}  // namespace bitgauge::kernels
