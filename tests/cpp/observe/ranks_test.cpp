// Merging across ranks, with a thread for each rank.
#include <gmock/gmock.h>

#include <barrier>
#include <cmath>
#include <thread>

#include "bitgauge/error.h"
#include "observe/exchange.h"
#include "observe/sketch.h"
#include "observe/synchronize.h"

namespace bitgauge::observe {
namespace {

using kernels::Extremes;
using testing::ElementsAre;

constexpr int ranks = 3;

/// Runs `body(rank, all_reduce)` on every rank, and returns how many all-reduces each made.
int on_every_rank(const std::function<void(int, const AllReduce&)>& body) {
  std::array<std::vector<double>, ranks> sent;
  std::array<int, ranks> calls{};
  std::barrier meeting(ranks);
  const auto run = [&](int rank) {
    body(rank, [&](std::span<double> numbers, Reduction reduction) {
      ++calls[rank];
      sent[rank].assign(numbers.begin(), numbers.end());
      meeting.arrive_and_wait();
      std::ranges::fill(numbers, reduction == Reduction::sum ? 0 : -HUGE_VAL);
      for (const auto& theirs : sent) {
        EXPECT_EQ(theirs.size(), numbers.size());
        for (std::size_t k = 0; k < std::min(theirs.size(), numbers.size()); ++k) {
          numbers[k] = reduction == Reduction::sum ? numbers[k] + theirs[k] : std::max(numbers[k], theirs[k]);
        }
      }
      meeting.arrive_and_wait();
    });
    meeting.arrive_and_drop();
  };
  std::vector<std::jthread> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(run, rank);
  threads.clear();
  EXPECT_THAT(calls, testing::Each(calls.front()));
  return calls.front();
}

TensorView rows_of_two(const std::vector<float>& values) {
  return {values.data(), DType::float32, {std::ssize(values) / 2, 2}};
}

std::vector<float> shard(int rank) {
  if (rank == 0) return {0, 1, 0.5F, NAN};
  return rank == 1 ? std::vector<float>{-10, 10, INFINITY, 3} : std::vector<float>{};
}

TEST(Exchange, GivesARankWithNoValuesTheChannelsOfTheOthers) {
  const int calls = on_every_rank([](int rank, const AllReduce& all_reduce) {
    Measurement whole{.known_channels = 1};
    Measurement channels;
    whole.add(rows_of_two(shard(rank)), std::nullopt, std::nullopt, serial_executor());
    channels.add(rows_of_two(shard(rank)), 1, std::nullopt, serial_executor());
    merge_across(std::array{&whole, &channels}, all_reduce);
    EXPECT_THAT(whole.channels, ElementsAre(Extremes{-10, 10, 2}));
    EXPECT_THAT(channels.channels, ElementsAre(Extremes{-10, 0.5, 2}, Extremes{1, 10, 0}));
  });
  EXPECT_EQ(calls, 3);
}

TEST(Exchange, PutsSplitChannelsInTheirPlaces) {
  const int calls = on_every_rank([](int rank, const AllReduce& all_reduce) {
    Measurement measurement{.known_channels = 6};
    const std::vector values{static_cast<float>(rank), static_cast<float>(rank + 3)};
    measurement.add(rows_of_two(values), 1, std::vector<std::int64_t>{rank, rank + 3}, serial_executor());
    merge_across(std::array{&measurement}, all_reduce);
    for (int channel = 0; channel < 6; ++channel) EXPECT_EQ(measurement.channels.at(channel).max, channel);
  });
  EXPECT_EQ(calls, 1);
}

TEST(Exchange, ReleasesTheOtherRanksWhenOneRefuses) {
  on_every_rank([](int rank, const AllReduce& all_reduce) {
    Measurement measurement{.known_channels = 1, .refused = rank == 1};
    const auto merge = [&] { merge_across(std::array{&measurement}, all_reduce); };
    if (rank == 1) return merge();
    EXPECT_THROW(merge(), ValueError);
  });
}

TEST(Synchronize, CountsWhatRanksShareOnce) {
  Sketch everything;
  for (int rank = 0; rank < ranks; ++rank) everything.observe(rows_of_two(shard(rank)));
  on_every_rank([&](int rank, const AllReduce& all_reduce) {
    Sketch mine;
    mine.observe(rows_of_two(shard(rank)));
    const auto high = static_cast<float>(1 << rank);
    std::array tallies{
        Tally{.kind = Tally::Kind::sketch, .all = {.sketch = mine.counts()}},
        Tally{.kind = Tally::Kind::histogram,
              .all = {.min = {0}, .max = {high}, .non_finite = 1, .bins = {1, 1, 1, 1}}},
        Tally{.kind = Tally::Kind::moving_average, .all = {.min = {-3 * high}, .max = {0}}},
    };
    for (int repeat = 0; repeat < 2; ++repeat) {
      synchronize(tallies, rank, ranks, all_reduce);
      EXPECT_EQ(Sketch(tallies[0].all.sketch), everything);
      EXPECT_THAT(tallies[1].all.bins, ElementsAre(7, 3, 1, 1));
      EXPECT_EQ(tallies[1].all.non_finite, ranks);
      EXPECT_THAT(tallies[2].all.min, ElementsAre(-7));
      for (Tally& tally : tallies) tally.common = tally.all;
    }
  });
}

}  // namespace
}  // namespace bitgauge::observe
