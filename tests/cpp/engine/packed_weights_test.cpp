#include <gtest/gtest.h>

#include <fstream>

#include "runtime/file_allocator.h"
#include "support/models.h"

namespace bitgauge {
namespace {

/// Of this process's writable mappings of our temporary files.
std::int64_t bytes_in_files() {
  std::int64_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") == std::string::npos || line.find("/bitgauge-") == std::string::npos) continue;
    bytes += std::stoll(line.substr(line.find('-') + 1), nullptr, 16) - std::stoll(line, nullptr, 16);
  }
  return bytes;
}

TEST(PackedWeights, LieInFilesAndGiveTheSameValues) {
  constexpr std::int64_t side = 1024;
  constexpr std::int64_t bytes = 4 * side * side;
  ir::Model model = test::model_of("g (float[n, 1024] x) => (float[n, 1024] y) { y = MatMul(x, x) }");
  model.set_input(*model.nodes()[0], 1,
                  &model.add_constant("w", ir::Constant::of(test::normal({side, side}, 1))));
  const Floats input = test::normal({3, side}, 2);
  const TensorView view(input.values.data(), DType::float32, input.shape);

  ASSERT_TRUE(runtime::prepare_files_for_weights(bytes));
  {
    const runtime::Session session(model, {.threads = 1, .weights = runtime::Weights::packed_in_files}, "it");
    EXPECT_EQ(bytes_in_files(), bytes);
    const runtime::Session::Result result = session.run(std::span(&view, 1));
    const float* values = result.outputs.at(0).view().as<float>();
    EXPECT_EQ(std::vector(values, values + 3 * side), test::outputs_of(model, {input}));
  }
  EXPECT_EQ(bytes_in_files(), 0);
}

TEST(PackedWeights, NeedRoom) { EXPECT_FALSE(runtime::prepare_files_for_weights(std::int64_t{1} << 60)); }

}  // namespace
}  // namespace bitgauge
