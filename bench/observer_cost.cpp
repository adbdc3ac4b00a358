// observer_cost MODEL SIZE ROUNDS [plain]: milliseconds of inference with and without observers, in turn, as
// JSON. With `plain` it only runs the model, so that the process's peak memory is that of plain inference.
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <string>

#include "core/fail.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "plan/plan.h"
#include "runtime/observing_session.h"

namespace bitgauge {
namespace {

void measure(const std::string& path, std::int64_t size, int rounds, bool plain_only) {
  Tensor image(DType::float32, {1, 3, size, size});
  std::generate_n(image.view().as<float>(), image.view().size(), [random = std::mt19937(size)]() mutable {
    return std::normal_distribution<float>()(random);
  });

  const runtime::Session plain(std::filesystem::path(path), {}, path);
  std::optional<runtime::ObservingSession> observing;
  if (!plain_only) {
    ir::Model model = ir::load(path);
    passes::prepare(model);
    observing.emplace(model, plan::watch_list(model), runtime::SessionOptions{});
  }
  std::vector<double> plain_times;
  std::vector<double> observed_times;
  for (int round = 0; round < rounds; ++round) {
    plain_times.push_back(plain.run({&image, 1}).time.count());
    if (observing) observed_times.push_back(observing->run({&image, 1}).time.count());
  }
  fmt::println(R"({{"plain": {}, "observed": {}}})", plain_times, observed_times);
}

}  // namespace
}  // namespace bitgauge

int main(int argc, char** argv) {
  try {
    if (argc < 4) bitgauge::fail("usage: observer_cost MODEL SIZE ROUNDS [plain]");
    bitgauge::measure(argv[1], std::stoi(argv[2]), std::stoi(argv[3]), argc > 4);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
