// What the host asks of CUDA. The twins cannot show that, since their memory is the host's. Here the runtime
// only takes notes, and its memory ends the test if the host touches it.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstring>
#include <set>

#include "bitgauge/observers.h"
#include "device/queue.h"
#include "kernels/fake_quantize.h"
#include "observe/exchange.h"
#include "observe/oneflow.h"
#include "observe/track.h"
#include "support/errors.h"

namespace bitgauge {
namespace {

using device::Grid;
using device::Stream;

constexpr Device gpu{Device::Kind::cuda, 3};
void* const untouchable = mmap(nullptr, 1 << 21, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

struct Notes {
  std::set<std::pair<int, void*>> streams;
  std::vector<Grid> launches;
  int downloads = 0;
  int own_allocations = 0;
  bool capturing = false;
} notes;

class NoteTaker final : public device::Runtime {
 public:
  device::Facts facts(int) const override { return {132, 90}; }
  std::shared_ptr<void> allocate(Stream, std::size_t) const override {
    ++notes.own_allocations;
    return {untouchable, [](void*) {}};
  }
  void clear(Stream stream, void*, std::size_t) const override { note(stream); }
  bool is_capturing(Stream) const override { return notes.capturing; }
  void download(Stream stream, void* to, const void*, std::size_t bytes) const override {
    note(stream);
    ++notes.downloads;
    std::memset(to, 0, bytes);
  }
  void launch(Stream stream, const void*, Grid grid, std::size_t, void**) const override {
    note(stream);
    notes.launches.push_back(grid);
  }
  std::shared_ptr<void> load(int, const void*, const char*) const override { throw Error("unexpected"); }
  void launch_loaded(Stream, void*, Grid, void**) const override { throw Error("unexpected"); }

 private:
  static void note(Stream stream) { notes.streams.emplace(stream.device, stream.handle); }
};

}  // namespace

// The linker takes this one, and leaves the library's alone.
const device::Runtime* device::cuda_runtime() {
  static const NoteTaker runtime;
  return &runtime;
}

namespace {

MutableTensorView on_gpu(DType dtype, const Dims& shape) {
  return {untouchable, dtype, shape, contiguous_strides(shape), gpu};
}

class OnAStream : public testing::Test {
 protected:
  OnAStream() { notes = {}; }
  ~OnAStream() override {
    EXPECT_THAT(notes.streams, testing::Each(std::pair<int, void*>(gpu.index, this)));
    EXPECT_EQ(notes.own_allocations, 0);
    EXPECT_EQ(lent, 0);
  }

  static MutableTensorView floats(std::int64_t count) { return on_gpu(DType::float32, {count}); }
  static observe::RunningRange range(std::int64_t channels) {
    return {floats(channels), floats(channels), on_gpu(DType::int64, {})};
  }

  int lent = 0;
  const CudaExecutor executor{gpu.index, this, [this](std::size_t) {
                                ++lent;
                                return std::shared_ptr<void>(untouchable, [this](void*) { --lent; });
                              }};
  const MutableTensorView batch = on_gpu(DType::float16, {16, 64, 56, 56});
  const MutableTensorView flag = on_gpu(DType::uint8, {1});
};

TEST_F(OnAStream, ATrainingStepIsFourLaunchesAndNoWait) {
  notes.capturing = true;
  const MutableTensorView zero_points = on_gpu(DType::int32, {64});
  const MutableTensorView inside = on_gpu(DType::boolean, batch.shape);
  observe::track({range(64), 0.01, {{0, 255}}, floats(1), floats(64), zero_points, flag, flag}, batch, 1,
                 executor);
  observe::fake_quantize(batch, {formulas::Rounding::then_shift, {0, 255}, 1, floats(64), zero_points, flag},
                         batch, inside, executor);
  kernels::pass_inside(batch, inside, batch, executor);
  EXPECT_EQ(notes.launches.size(), 4);
  EXPECT_EQ(notes.downloads, 0);
}

TEST_F(OnAStream, OneFlowsOperationsDoNotWait) {
  notes.capturing = true;
  for (const char* formula : {"google", "cambricon"}) {
    const observe::oneflow::Format format(formula, 8, "affine");
    observe::oneflow::observe_moving(range(1), batch, {{on_gpu(DType::int64, {1}), 10}}, format, 0.9,
                                     floats(1), floats(1), executor);
    observe::oneflow::observe_batch(batch, 0, format, floats(16), floats(16), executor);
    observe::oneflow::fake_quantize(batch, format, floats(16), floats(16), batch, executor);
  }
  EXPECT_EQ(notes.launches.size(), 11);
  EXPECT_EQ(notes.downloads, 0);
}

TEST_F(OnAStream, AnObserverWaitsOnlyWhenItIsRead) {
  const auto check = [&](auto observer) {
    notes.downloads = 0;
    notes.capturing = true;
    EXPECT_THAT([&] { observer.observe(batch, executor); },
                test::throws("first batch", "before the capture"));
    for (const bool capturing : {false, true}) {
      notes.capturing = capturing;
      observer.observe(batch, executor);
    }
    EXPECT_EQ(notes.downloads, 0);
    EXPECT_THAT([&] { observer.non_finite(); }, test::throws("cannot be captured"));
    notes.capturing = false;
    observer.non_finite();
    EXPECT_EQ(notes.downloads, 1);
  };
  check(MinMaxObserver({.axis = 1}));
  check(HistogramObserver());
  check(SketchObserver());
}

TEST_F(OnAStream, AMeasurementForRanksWaitsOnlyWhenItIsMerged) {
  observe::Measurement measurement;
  measurement.add(batch, 1, std::nullopt, executor);
  EXPECT_EQ(notes.downloads, 0);
  observe::merge_across(std::array{&measurement}, [](std::span<double>, observe::Reduction) {});
  observe::update(range(64), measurement.channels, 0.5, executor);
  EXPECT_EQ(notes.downloads, 1);
}

TEST_F(OnAStream, ParametersFromTheHostCanBeCaptured) {
  notes.capturing = true;
  fake_quantize(batch, batch, std::vector<QParams>(64), {}, 1, executor);
  EXPECT_EQ(notes.launches.size(), 2);
}

TEST_F(OnAStream, NoBlockCountsBeyond32Bits) {
  const std::int64_t size = std::int64_t{1} << 44;
  const MutableTensorView huge = on_gpu(DType::float16, {size});
  observe::observe_histogram({range(1), on_gpu(DType::float64, {8}), 1}, huge, executor);
  ASSERT_EQ(notes.launches.size(), 4);
  for (const int reader : {0, 2}) EXPECT_LE(size / notes.launches[reader].blocks, std::int64_t{1} << 31);
}

TEST_F(OnAStream, TensorsOnDifferentDevicesAreRefusedBeforeAnyWork) {
  float low = 0;
  std::int64_t count = 0;
  const MutableTensorView on_cpu(&low, DType::float32, {1});
  const observe::RunningRange cpu_range(on_cpu, on_cpu, {&count, DType::int64, {}});
  const auto refused = test::throws<TypeError>("cuda:3", "the CPU");
  EXPECT_THAT([&] { observe::observe_min_max(cpu_range, batch, {}, {}, executor); }, refused);
  EXPECT_THAT([&] { observe::observe_min_max(range(1), on_cpu, {}, {}, executor); }, refused);
  EXPECT_THAT(
      [&] { observe::observe_histogram({range(1), on_gpu(DType::float64, {8}), 1}, on_cpu, executor); },
      refused);
  EXPECT_THAT([&] { observe::write_qparams(floats(1), floats(1), {{0, 255}}, on_cpu, on_cpu); }, refused);
  EXPECT_THAT([&] { fake_quantize(floats(1), on_cpu, std::vector<QParams>(1), {}, {}, executor); }, refused);
  const observe::oneflow::Format format("cambricon", 8, "symmetric");
  EXPECT_THAT([&] { observe::oneflow::fake_quantize(batch, format, on_cpu, on_cpu, batch, executor); },
              refused);
  EXPECT_THAT([&] { observe::oneflow::fake_quantize(on_cpu, format, floats(1), on_cpu, on_cpu, executor); },
              refused);
  EXPECT_THAT(notes.launches, testing::IsEmpty());
}

}  // namespace
}  // namespace bitgauge
