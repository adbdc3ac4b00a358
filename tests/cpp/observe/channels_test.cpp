#include "observe/channels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace bitgauge::observe {
namespace {

std::vector<float> random_values(const ChannelLayout& layout, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(layout.outer * layout.groups * layout.positions * layout.block);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>(3, 2)(random); });
  return values;
}

TEST(ChannelTotals, AgreeWithPlainSumsInEveryLayout) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const ChannelLayout layout{1 + seed % 3, seed % 4 == 0 ? 1 : 1 + seed % 5, 1 + seed * seed % 311,
                               std::array{1, 8, 16, 37, 1}[seed / 4 % 5]};
    const std::vector<float> values = random_values(layout, seed);
    ChannelTotals totals;
    totals.observe(values.data(), layout, serial_executor());
    const Channels channels = totals.channels().value_or(Channels());
    ASSERT_EQ(std::ssize(channels), layout.groups * layout.block);

    std::vector<std::vector<double>> apart(channels.size());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      const std::int64_t group = i / (layout.positions * layout.block) % layout.groups;
      apart[group * layout.block + i % layout.block].push_back(values[i]);
    }
    for (std::size_t c = 0; c < channels.size(); ++c) {
      const auto count = static_cast<double>(apart[c].size());
      double mean = 0;
      double variance = 0;
      for (const double value : apart[c]) mean += value / count;
      for (const double value : apart[c]) variance += (value - mean) * (value - mean) / count;
      EXPECT_EQ(channels[c].min, std::ranges::min(apart[c]));
      EXPECT_EQ(channels[c].max, std::ranges::max(apart[c]));
      EXPECT_NEAR(channels[c].mean, mean, 3e-4 * std::abs(mean));
      EXPECT_NEAR(channels[c].variance, variance, 3e-4 * variance + 1e-12);
    }
  }
}

TEST(ChannelTotals, MergeExactlyInAnyOrder) {
  const ChannelLayout layout{.positions = 50, .block = 7};
  std::array<ChannelTotals, 3> parts;
  for (unsigned seed = 0; seed < parts.size(); ++seed)
    parts[seed].observe(random_values(layout, seed).data(), layout, serial_executor());
  ChannelTotals forward;
  ChannelTotals backward;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    forward.merge(parts[i]);
    backward.merge(parts[parts.size() - 1 - i]);
  }
  EXPECT_EQ(forward.count, 150);
  for (std::int64_t c = 0; c < layout.block; ++c) {
    EXPECT_TRUE(forward.entries[c].sum == backward.entries[c].sum);
    EXPECT_TRUE(forward.entries[c].squares == backward.entries[c].squares);
  }
}

TEST(ChannelTotals, GiveNothingAfterABadValueOrAnotherWidth) {
  const std::array good{1.0F, 2.0F};
  for (const float bad : {NAN, INFINITY, -3e38F, 1e7F}) {
    ChannelTotals totals;
    totals.observe(std::array{1.0F, bad}.data(), {.block = 2}, serial_executor());
    totals.observe(good.data(), {.block = 2}, serial_executor());
    EXPECT_FALSE(totals.channels()) << bad;
  }
  ChannelTotals totals;
  totals.observe(good.data(), {.block = 2}, serial_executor());
  EXPECT_TRUE(totals.channels());
  totals.observe(good.data(), {.positions = 2}, serial_executor());
  EXPECT_FALSE(totals.channels());
}

}  // namespace
}  // namespace bitgauge::observe
