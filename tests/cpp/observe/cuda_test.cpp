// The public observers on the twins of the CUDA kernels, against themselves on the CPU.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "bitgauge/observers.h"
#include "support/each_twin.h"

namespace bitgauge {
namespace {

/// Rows of 8. The range starts as a point, grows, stands still and reaches the ends of float32.
std::vector<std::vector<float>> batches() {
  std::vector<std::vector<float>> all{std::vector<float>(8, NAN), std::vector<float>(16, 0.5F), {}};
  std::mt19937 random(1);
  for (const float spread : {1.0F, 1.3F, 0.1F, 70.0F}) {
    for (float& value : all.emplace_back(2400)) value = std::normal_distribution<float>(0, spread)(random);
  }
  all.emplace_back(8, INFINITY);
  all.push_back({-FLT_MAX, FLT_MAX, 0, -0.0F, 1e-42F, NAN, 1, 1});
  return all;
}

TensorView view_of(const std::vector<float>& values) {
  return {values.data(), DType::float32, {std::ssize(values) / 8, 8}};
}

template <class T>
std::vector<T> copy_of(std::span<const T> values) {
  return {values.begin(), values.end()};
}

auto state_of(const MinMaxObserver& observer) {
  return std::tuple(copy_of(observer.min()), copy_of(observer.max()), observer.non_finite(),
                    observer.qparams());
}

auto state_of(const HistogramObserver& observer) {
  return std::tuple(copy_of(observer.histogram()), observer.min(), observer.max(), observer.non_finite());
}

auto state_of(const SketchObserver& observer) { return observer.state(); }

template <class Observer>
void expect_the_cpus_state(const Observer& fresh) {
  test::for_each_twin([&](const Executor& twin) {
    Observer on_cpu = fresh;
    Observer on_twin = fresh;
    Observer wandering = fresh;
    int turn = 0;
    for (const std::vector<float>& batch : batches()) {
      on_cpu.observe(view_of(batch));
      on_twin.observe(view_of(batch), twin);
      ASSERT_EQ(state_of(on_twin), state_of(on_cpu)) << "batch " << turn;
      wandering.observe(view_of(batch), turn++ % 3 == 1 ? serial_executor() : twin);
    }
    EXPECT_EQ(state_of(wandering), state_of(on_cpu));
    EXPECT_EQ(on_twin.qparams(), on_cpu.qparams());

    Observer copy = on_twin;
    EXPECT_EQ(state_of(copy), state_of(on_cpu));
    copy.observe(view_of(std::vector<float>(8, NAN)), twin);
    EXPECT_EQ(on_twin.non_finite() + 8, copy.non_finite());
  });
}

TEST(CudaTwins, MinMaxObserversEqualTheCpus) {
  expect_the_cpus_state(MinMaxObserver());
  expect_the_cpus_state(MinMaxObserver({.axis = -1}));
  expect_the_cpus_state(MinMaxObserver({.axis = 1, .averaging_constant = 0.1}));
}

TEST(CudaTwins, HistogramsResampleToTheCpusBits) {
  for (const int bins : {1, 37, 2048}) expect_the_cpus_state(HistogramObserver({.bins = bins}));
}

TEST(CudaTwins, SketchesEqualTheCpus) {
  expect_the_cpus_state(SketchObserver({.method = RangeMethod::minmax}));
}

}  // namespace
}  // namespace bitgauge
