// The whole pipeline through its public API, which puts the layers above it under the sanitizers too.
// tests/python/command checks the results against ONNX Runtime and NumPy.
#include <gtest/gtest.h>
#include <onnx/defs/parser.h>
#include <zlib.h>

#include <cstring>
#include <fstream>
#include <random>

#include "bitgauge/quantize.h"
#include "calibrate/statistics_format.h"
#include "core/fail.h"
#include "core/scratch_folder.h"
#include "data/file.h"
#include "ir/files.h"
#include "runtime/observer_placement.h"

namespace bitgauge {
namespace {

constexpr const char* network = R"(
<ir_version: 6, opset_import: ["" : 11]>
network (float[n, 2, 4, 4] x) => (float[n, 3] y)
<float[2, 2, 1, 1] w = {0.5, -1, 0.25, 2}, float[2] b = {0.1, -0.2}, float[2] v = {1.5, 0.5},
 float[3, 4] m = {1, 2, 3, 4, -1, 0.5, 2, -3, 0, 1, -1, 1}, float[3] c = {1, 0, -1}>
{
  conv = Conv(x, w, b)
  normal = BatchNormalization(conv, v, b, b, v)
  first = Relu(normal)
  second = Conv(first, w)
  sum = Add(first, second)
  both = Concat<axis = 1>(sum, first)
  pooled = GlobalAveragePool(both)
  flat = Flatten(pooled)
  columns = Transpose(m)
  product = MatMul(flat, columns)
  y = Add(product, c)
})";

class Pipeline : public testing::Test {
 protected:
  void SetUp() override {
    onnx::ModelProto model;
    ASSERT_TRUE(onnx::OnnxParser::Parse(model, network).IsOK());
    std::ofstream(options.model, std::ios::binary) << model.SerializeAsString();

    const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (20, 2, 4, 4), }\n";
    std::ofstream samples(options.data.path, std::ios::binary);
    samples << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header;
    std::mt19937 random(header.size());
    for (int i = 0; i < 20 * 32; ++i) {
      const float value = std::normal_distribution<float>()(random);
      samples.write(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  static std::string bytes_of(const std::filesystem::path& path) {
    return data::read_file(path, 1 << 24, "a test file");
  }

  std::filesystem::path calibrate_shard(Shard shard) {
    const auto path = folder.path() / fmt::format("{}.stats", shard.index);
    return calibrate({.model = options.model, .output = path, .data = options.data, .shard = shard})
        .statistics.path;
  }

  ScratchFolder folder;
  QuantizeOptions options{.model = folder.path() / "model.onnx",
                          .output = folder.path() / "int8.onnx",
                          .data = {.path = folder.path() / "data.npy"}};
};

TEST_F(Pipeline, QuantizesEveryLayerForEveryTarget) {
  int compared = 0;
  for (const Target target :
       {Target::portable, Target::vnni, Target::tensorrt, Target::openvino, Target::injected}) {
    SCOPED_TRACE(static_cast<int>(target));
    options.target = target;
    const QuantizeSummary summary = quantize(options);
    EXPECT_EQ(summary.integer_nodes.at("Conv"), 2);
    EXPECT_EQ(summary.integer_nodes.at("MatMul"), 1);
    const double sqnr = evaluate({options.model, options.output, options.data}).comparison.outputs.at(0).sqnr;
    EXPECT_GT(sqnr, 25);
    // Near its bar, a model is judged only on the samples that calibration did not see.
    const Comparison comparison = summary.comparison.value_or(Comparison{});
    if (comparison.samples < 20) continue;
    EXPECT_NEAR(comparison.outputs.at(0).sqnr, sqnr, 1e-9);
    ++compared;
  }
  EXPECT_GE(compared, 4);
}

TEST_F(Pipeline, ObserversAddOneLooseEndHoweverManyTheyAre) {
  ir::Model model = ir::load(options.model);
  const std::vector<runtime::Watch> watches{{"sum"}, {"x"}, {"first"}, {"flat"}};
  add_observers_aside(model, watches);
  const auto is_loose = [](const ir::Value* value) {
    return value->producer != nullptr && value->uses.empty() && !value->is_output;
  };
  EXPECT_EQ(std::ranges::count_if(model.values(), is_loose), 1);
}

TEST_F(Pipeline, ARecipeGivesTheSameBytesWithNoData) {
  options.save_recipe = folder.path() / "recipe.json";
  quantize(options);
  const auto again = folder.path() / "again.onnx";
  quantize({.model = options.model, .output = again, .recipe = options.save_recipe});
  EXPECT_TRUE(bytes_of(again) == bytes_of(options.output));
}

TEST_F(Pipeline, QuantizesItsOwnOutput) {
  quantize(options);
  const auto again = folder.path() / "again.onnx";
  quantize({.model = options.output, .output = again, .data = options.data, .verify = 0});
  EXPECT_EQ(evaluate({options.output, again, options.data}).comparison.outputs.at(0).sqnr, 300);
}

TEST_F(Pipeline, CancellingAtAnyReportWritesNothing) {
  options.data.samples = 2;
  options.verify = 0;
  for (int allowed = 0; !std::filesystem::exists(options.output); ++allowed) {
    options.progress = [left = allowed](auto...) mutable {
      if (left-- == 0) fail("cancelled");
    };
    try {
      quantize(options);
      EXPECT_GT(allowed, 5);
    } catch (const Error& error) {
      ASSERT_STREQ(error.what(), "cancelled");
      ASSERT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
    }
  }
}

TEST_F(Pipeline, ShardsGiveTheBytesOfOnePass) {
  quantize(options);
  const std::string expected = bytes_of(options.output);
  options.statistics = {calibrate_shard({1, 2}), calibrate_shard({0, 2})};
  quantize(options);
  EXPECT_TRUE(bytes_of(options.output) == expected);
}

TEST_F(Pipeline, DamagedStatisticsWithAValidChecksumAreReadOrRefused) {
  const std::string whole = bytes_of(calibrate_shard({}));
  EXPECT_TRUE(calibration::encode(calibration::decode(whole, "it")) == whole);
  int refused = 0;
  for (std::size_t position = 0; position < 300; ++position) {
    std::string damaged = whole;
    damaged[position] = static_cast<char>(~damaged[position]);
    const auto crc = static_cast<std::uint32_t>(
        crc32_z(0, reinterpret_cast<const Bytef*>(damaged.data()), damaged.size() - 4));
    std::memcpy(&damaged[damaged.size() - 4], &crc, sizeof crc);
    try {
      calibration::decode(damaged, "it");
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace bitgauge
