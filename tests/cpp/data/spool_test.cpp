#include "data/spool.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "core/temporary_folder.h"
#include "data/fixture.h"

namespace bitgauge::test {
namespace {

TEST(Spool, NamesAFullFolderAndTheRoomThatItNeeds) {
  data::Batch batch{.samples = 1, .rows = 1};
  std::ranges::fill(batch.inputs.emplace_back(DType::uint8, Dims{1'400'000}).bytes(), std::byte{7});
  data::Spool spool;
  spool.add(batch);

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{2'000'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto adding = [&] { spool.add(batch); };
  EXPECT_THAT(adding, throws(temporary_folder().string(), "at least 3 MB", "TMPDIR"));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
}

}  // namespace
}  // namespace bitgauge::test
