#include "data/read_ahead.h"

#include <gmock/gmock.h>

#include <atomic>

#include "support/errors.h"

namespace bitgauge::data {
namespace {

TEST(ReadAhead, KeepsOrderAndStaysWithinItsDepth) {
  for (const int workers : {0, 1, 6}) {
    std::atomic<std::int64_t> asked_for = 0;
    ReadAhead<std::int64_t> items(workers, 3, [&](std::int64_t index) {
      EXPECT_LT(index, asked_for + 3);
      return index < 2000 ? std::optional(index) : std::nullopt;
    });
    for (std::int64_t index = 0; index < 2000; ++index) {
      ++asked_for;
      ASSERT_EQ(items.next(), index);
    }
    ++asked_for;
    EXPECT_EQ(items.next(), std::nullopt);
    EXPECT_EQ(items.next(), std::nullopt);
  }
}

TEST(ReadAhead, AnErrorArrivesInItsItemsPlace) {
  for (const int workers : {0, 6}) {
    ReadAhead<std::int64_t> items(workers, 8, [](std::int64_t index) {
      if (index >= 2) throw Error("item " + std::to_string(index));
      return std::optional(index);
    });
    EXPECT_EQ(items.next(), 0);
    EXPECT_EQ(items.next(), 1);
    EXPECT_THAT([&] { items.next(); }, test::throws("item 2"));
    EXPECT_EQ(items.next(), std::nullopt);
  }
}

TEST(ReadAhead, StopsWhenAbandoned) {
  std::atomic<int> made = 0;
  {
    ReadAhead<int> endless(4, 5, [&](std::int64_t) { return std::optional(made++); });
    endless.next();
  }
  EXPECT_LE(made, 6);
}

}  // namespace
}  // namespace bitgauge::data
