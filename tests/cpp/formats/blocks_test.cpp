#include "formats/blocks.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/thread_executor.h"

namespace bitgauge::formats {
namespace {

/// A weight of any shape, format and magnitude, so that last blocks and last bands are seldom full.
struct Case {
  explicit Case(unsigned seed) : engine(seed), format{seed % 2 == 0 ? 4 : 8, smallest_block << seed % 3} {
    const std::int64_t size = std::uniform_int_distribution(smallest_block, 150)(engine);
    const std::int64_t filters = std::uniform_int_distribution(2, 200)(engine);
    layout = seed % 4 < 2 ? FilterLayout::by_columns({size, filters}, 0)
                          : FilterLayout::by_rows({filters, size}, 1);
    weight = normal(size * filters, std::ldexp(1.0F, std::uniform_int_distribution(-30, 30)(engine)));
  }

  std::vector<float> normal(std::int64_t count, float deviation) {
    std::vector<float> values(count);
    std::normal_distribution<float> draw(0, deviation);
    for (float& value : values) value = draw(engine);
    return values;
  }

  RoundedBlocks round(const Guide* guide, const Executor& executor = serial_executor()) const {
    const std::string_view bytes(reinterpret_cast<const char*>(weight.data()), weight.size() * sizeof(float));
    return round_blocks(bytes, layout, format, guide, executor);
  }

  std::mt19937 engine;
  BlockFormat format;
  FilterLayout layout;
  std::vector<float> weight;
};

TEST(Blocks, ErrLessThanStepsThatCoverEachBlock) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const Case given(seed);
    const std::string bytes = given.round(nullptr).bytes;
    ASSERT_EQ(std::ssize(bytes), BlockWeight(given.format, given.layout).bytes());
    const std::vector<float> kept = dequantize(bytes, given.layout, given.format);

    double error = 0;
    double uniform = 0;
    for (std::int64_t filter = 0; filter < given.layout.filters; ++filter) {
      std::vector<double> values;
      given.layout.for_each(filter, [&](std::int64_t, std::int64_t flat) {
        values.push_back(given.weight[flat]);
        error += std::pow(values.back() - kept[flat], 2);
      });
      for (std::span<const double> rest = values; !rest.empty();) {
        const auto block = rest.first(std::min<std::size_t>(rest.size(), given.format.block));
        const auto [low, high] = std::ranges::minmax(block);
        const double step = given.format.bits == 4 ? (std::max(high, 0.0) - std::min(low, 0.0)) / 15
                                                   : std::max(high, -low) / 127;
        uniform += static_cast<double>(block.size()) * step * step / 12;
        rest = rest.subspan(block.size());
      }
    }
    EXPECT_LT(error, 0.97 * uniform);
  }
}

TEST(Blocks, AreTheSameOnAnyNumberOfThreads) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Case given(seed);
    const std::int64_t size = given.layout.size();
    const std::vector<float> inputs = given.normal(300 * size, 1);
    const Drift drift{.sums = given.normal(size * size, 1)};
    const auto round_on = [&](const Executor& executor) {
      SecondMoments moments(size);
      moments.add(inputs, executor);
      const Compensator compensator(std::move(moments), executor);
      const Guide guide{compensator, &drift};
      return given.round(&guide, executor).bytes;
    };
    const std::string alone = round_on(serial_executor());
    EXPECT_TRUE(alone == round_on(ThreadExecutor(3)));
    EXPECT_FALSE(alone == given.round(nullptr).bytes);
  }
}

}  // namespace
}  // namespace bitgauge::formats
