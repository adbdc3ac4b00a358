#include "bitgauge/observers.h"

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <numeric>
#include <random>

#include "support/errors.h"

namespace bitgauge {
namespace {

using testing::ElementsAre;

TensorView view_of(const std::vector<float>& values) {
  return {values.data(), DType::float32, {std::ssize(values)}};
}

std::vector<float> normal_values(int seed, float spread) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> values(50'000);
  for (float& value : values) value = normal(random);
  return values;
}

TEST(MinMaxObserver, WidensOrAverages) {
  MinMaxObserver widening;
  MinMaxObserver averaging({.quantization = {-128, 127, true}, .averaging_constant = 0.5});
  EXPECT_THAT(widening.qparams(), ElementsAre(QParams{1, 0}));
  for (const std::vector<float>& batch : {std::vector<float>{-10, 10, NAN}, {}, {0, 500}}) {
    widening.observe(view_of(batch));
    averaging.observe(view_of(batch));
  }
  EXPECT_THAT(widening.qparams(), ElementsAre(QParams{2, 5}));
  EXPECT_THAT(averaging.min(), ElementsAre(-5));
  EXPECT_THAT(averaging.qparams(), ElementsAre(QParams{2, 0}));
  EXPECT_EQ(widening.non_finite(), 1);
}

TEST(MinMaxObserver, KeepsEachChannelAndItsStateAfterAnError) {
  std::vector<float> values{0, -255, 255, 255, 100.4F, 3};
  const MutableTensorView matrix(values.data(), DType::float32, {3, 2});
  MinMaxObserver observer({.axis = -1});
  EXPECT_THAT([&] { observer.observe({values.data(), DType::int32, {6}}); },
              test::throws<TypeError>("int32"));
  EXPECT_THAT([&] { observer.observe({values.data(), DType::float32, {}}); },
              test::throws<ValueError>("axis -1"));
  observer.observe(matrix);
  EXPECT_THAT([&] { observer.observe(view_of(values)); }, test::throws<ValueError>("6 channels", "seen 2"));
  EXPECT_THAT(observer.qparams(), ElementsAre(QParams{1, 0}, QParams{2, 128}));

  fake_quantize(matrix, matrix, observer.qparams(), {}, 1);
  EXPECT_THAT(values, ElementsAre(0, -256, 255, 254, 100, 4));
  EXPECT_THAT([&] { fake_quantize(matrix, matrix, observer.qparams()); }, test::throws<ValueError>("scale"));
}

TEST(HistogramObserver, KeepsEveryCountAsTheRangeGrows) {
  HistogramObserver observer({.bins = 500});
  observer.observe(view_of({0, 0}));
  int seed = 0;
  for (const float spread : {1e-42F, 1e-8F, 1.0F, 1.1F, 100.0F})
    observer.observe(view_of(normal_values(++seed, spread)));
  observer.observe(view_of({-FLT_MAX, FLT_MAX, INFINITY}));
  const auto counts = observer.histogram();
  EXPECT_NEAR(std::accumulate(counts.begin(), counts.end(), 0.0), 250'004, 1e-6);
  EXPECT_THAT(counts, testing::Each(testing::Ge(0)));
  EXPECT_EQ(observer.non_finite(), 1);
  EXPECT_TRUE(std::isnormal(observer.qparams().scale));
}

// The best uniform quantizer of a unit normal with 16 levels has a step of 0.335.
TEST(Observers, ApproachTheKnownBestStepForANormal) {
  const Quantization four_bits{.quant_max = 15};
  HistogramObserver histogram({four_bits});
  SketchObserver sketch({four_bits});
  histogram.observe(view_of(normal_values(1, 1)));
  sketch.observe(view_of(normal_values(1, 1)));
  // The greedy search stops at the first step that does not help, short of the best.
  EXPECT_GT(histogram.qparams().scale, 0.335);
  EXPECT_LT(histogram.qparams().scale, 0.95 * (histogram.max() - histogram.min()) / 15);
  EXPECT_NEAR(sketch.qparams().scale, 0.335, 0.025);
}

TEST(SketchObserver, MergesCopiesAndRestores) {
  SketchObserver whole;
  whole.observe(view_of(normal_values(1, 1)));
  SketchObserver first = whole;
  SketchObserver second({.method = RangeMethod::entropy});
  second.observe(view_of(normal_values(2, 30)));
  whole.observe(view_of(normal_values(2, 30)));
  EXPECT_NE(first.state(), whole.state());
  first.merge(second);
  EXPECT_EQ(first.state(), whole.state());
  EXPECT_EQ(SketchObserver({}, first.state()).qparams(), whole.qparams());
}

TEST(Observers, RefuseWrongOptions) {
  EXPECT_THAT([] { MinMaxObserver({.quantization = {1, 5}}); }, test::throws<ValueError>("include 0"));
  EXPECT_THAT([] { MinMaxObserver({.averaging_constant = -1}); },
              test::throws<ValueError>("averaging_constant"));
  EXPECT_THAT([] { HistogramObserver({.bins = -1}); }, test::throws<ValueError>("bins"));
  EXPECT_THAT([] { SketchObserver({.quantization = {0, 65536}}); }, test::throws<ValueError>("16 bits"));
  EXPECT_THAT([] { SketchObserver({}, {.keys = {1 << 17}, .counts = {1}}); },
              test::throws<ValueError>("keys"));
}

}  // namespace
}  // namespace bitgauge
