#include "bitgauge/engine.h"

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <array>
#include <fstream>
#include <numeric>
#include <thread>

#include "core/scratch_folder.h"
#include "engine/time_log.h"
#include "runtime/inputs.h"
#include "support/errors.h"

namespace bitgauge {
namespace {

using test::throws;
using testing::ElementsAre;

class Engine : public testing::Test {
 protected:
  InferenceEngine open() const {
    onnx::ModelProto model;
    EXPECT_TRUE(onnx::OnnxParser::Parse(model, R"(<ir_version: 8, opset_import: ["" : 17]>
        difference (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) })")
                    .IsOK());
    std::ofstream(folder.path() / "model.onnx", std::ios::binary) << model.SerializeAsString();
    return InferenceEngine(folder.path() / "model.onnx");
  }

  static std::vector<float> values_of(const Tensor& tensor) {
    const TensorView view = tensor.view();
    return {view.as<float>(), view.as<float>() + view.size()};
  }

  ScratchFolder folder;
  InferenceEngine engine = open();
  std::array<float, 4> values{1, 2, 4, 8};
  TensorView square{values.data(), DType::float32, {2, 2}};
};

TEST_F(Engine, TakesStridedInputsByPositionOrName) {
  const TensorView transposed(values.data(), DType::float32, {2, 2}, {1, 2});
  const TensorView reversed(&values.back(), DType::float32, {2, 2}, {0, -1});
  EXPECT_THAT(values_of(engine.run(std::array{square, transposed}).at(0)), ElementsAre(0, -2, 2, 0));
  EXPECT_THAT(values_of(engine.run({{"b", square}, {"a", reversed}}).at(0)), ElementsAre(7, 2, 4, -4));
}

TEST_F(Engine, SaysWhatItExpected) {
  const auto with = [&](const TensorView& second) {
    return [&, second] { engine.run(std::array{square, second}); };
  };
  EXPECT_THAT(with({values.data(), DType::float32, {4}}), throws<ValueError>("\"b\"", "[N, 2]", "[4]"));
  EXPECT_THAT(with({values.data(), DType::int32, {2, 2}}), throws<TypeError>("float32", "int32"));
  EXPECT_THAT(with({values.data(), DType::float32, {2, 2}, {2, 1}, {Device::Kind::cuda}}),
              throws<TypeError>("CPU", "cuda:0"));
  EXPECT_THAT([&] { engine.run(std::array{square}); }, throws<ValueError>("got 1", "\"b\" (float32 [N, 2])"));
}

TEST_F(Engine, KeepsOneTimeForEachRunOfEveryThread) {
  EXPECT_THAT([&] { engine.model_times(); }, throws("profiling is off"));
  engine.profile_model_time();
  std::array<std::size_t, 4> seen{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (std::size_t& count : seen) {
      threads.emplace_back([&] {
        for (int run = 0; run < 200; ++run) {
          EXPECT_THAT(values_of(engine.run(std::array{square, square}).at(0)), ElementsAre(0, 0, 0, 0));
          if (run % 7 == 0) count += engine.model_times().size();
        }
      });
    }
  }
  EXPECT_EQ(std::accumulate(seen.begin(), seen.end(), engine.model_times().size()), 800U);
}

TEST(TimeLog, KeepsTheLatestInOrder) {
  bitgauge::engine::TimeLog log(3);
  log.add(Milliseconds(9));
  log.enable(true);
  EXPECT_TRUE(log.take().empty());
  for (int time = 0; time < 5; ++time) log.add(Milliseconds(time));
  log.enable(true);
  EXPECT_THAT(log.take(), ElementsAre(Milliseconds(2), Milliseconds(3), Milliseconds(4)));
  EXPECT_TRUE(log.take().empty());
}

TEST_F(Engine, RowsGoRoundAgain) {
  EXPECT_THAT(values_of(runtime::take_rows(runtime::contiguous_copy(square), 1, 3)),
              ElementsAre(4, 8, 1, 2, 4, 8));
}

}  // namespace
}  // namespace bitgauge
