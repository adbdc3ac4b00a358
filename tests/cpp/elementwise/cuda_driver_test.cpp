// The way to a real GPU, as far as it goes without one: NVRTC itself, our use of the driver, and a mock of
// that.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <bit>

#include "elementwise/cuda/launch.h"
#include "elementwise/support.h"
#include "support/errors.h"
#include "support/mock_driver.h"

namespace bitgauge::elementwise {
namespace {

using test::throws;
using testing::ElementsAre;
using testing::Field;
using Launch = test::MockDriver::Launch;

class MockGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!built_with_cuda() || !cuda_compiler_available())
      GTEST_SKIP() << "this build has no CUDA, or no NVRTC";
    // Once loaded, it answers to the name libcuda.so.1.
    void* const library = dlopen(BITGAUGE_MOCK_DRIVER, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    driver = reinterpret_cast<decltype(&mock_driver)>(dlsym(library, "mock_driver"))();
    *driver = {};
  }

  /// x·y + `constant`. Kernels are shared by the whole process, so each test has a constant of its own.
  static Program program(double constant) {
    return from_text(function_of([&](Value x, Value y) { return x * y + constant; }).ir());
  }

  /// Memory that the host would crash on.
  static MutableTensorView on(int device, std::uintptr_t address, const Dims& shape) {
    return {std::bit_cast<void*>(address),
            DType::float32,
            shape,
            contiguous_strides(shape),
            {Device::Kind::cuda, device}};
  }

  void run(CudaKernels& kernels, int device, const Argument& y = 2.5, const Dims& result = {1000}) {
    const auto allocator = [this](std::size_t) {
      ++allocations;
      return std::shared_ptr<void>(std::bit_cast<void*>(std::uintptr_t{0x300}),
                                   [this](void*) { ++releases; });
    };
    const auto queue =
        device::Queue::find({Device::Kind::cuda, device}, CudaExecutor(device, this, allocator), "f");
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    launch_on(*queue, kernels, {{1000}, DType::float32}, {on(device, 0x100, {1000}), y},
              {on(device, 0x200, result)});
  }

  test::MockDriver* driver = nullptr;
  int allocations = 0, releases = 0;
};

TEST_F(MockGpu, LaunchesOnTheCallersStreamAndDevice) {
  const Program source = program(1);
  CudaKernels kernels(source, 90);
  const float on_the_host = 2.5;
  driver->current = {0};
  run(kernels, 1);
  run(kernels, 0);
  run(kernels, 1, TensorView(&on_the_host, DType::float32, {}));
  ASSERT_THAT(driver->launches,
              ElementsAre(Field(&Launch::device, 1), Field(&Launch::device, 0), Field(&Launch::device, 1)));
  for (const Launch& launch : driver->launches) {
    EXPECT_EQ(launch.kernel, "bitgauge_dense");
    EXPECT_EQ(launch.stream, this);
    EXPECT_THAT(launch.words, ElementsAre(0x100, std::bit_cast<std::uint64_t>(2.5), 0x200));
  }
  EXPECT_THAT(driver->current, ElementsAre(0));
  EXPECT_EQ(allocations, 0);
  // One compilation, and a module for each device.
  EXPECT_EQ(kernels.size(), 1);
  EXPECT_EQ(driver->modules, 2);
}

TEST_F(MockGpu, KernelsOutliveTheirFunctionAndServeItsEquals) {
  for (int k = 0; k < 3; ++k) {
    const Program source = program(2);
    CudaKernels kernels(source, 80);
    run(kernels, 0);
  }
  EXPECT_EQ(driver->modules, 1);
}

TEST_F(MockGpu, SumsTakeScratchFromTheCaller) {
  const Program source = program(3);
  CudaKernels kernels(source, 75);
  run(kernels, 0, 2.5, {1});
  ASSERT_THAT(driver->launches, ElementsAre(Field(&Launch::kernel, "bitgauge_packed"),
                                            Field(&Launch::kernel, "bitgauge_fold")));
  EXPECT_EQ(driver->launches[0].words[2], 0x300);
  EXPECT_THAT(driver->launches[1].words, ElementsAre(0x300, 0x200, testing::_));
  EXPECT_EQ(allocations, 1);
  EXPECT_EQ(releases, 1);
}

TEST_F(MockGpu, ReportsEachFailureAndRecovers) {
  const Program source = program(4);
  CudaKernels kernels(source, 990);  // Newer than NVRTC, so the driver gets PTX.
  EXPECT_THAT([&] { run(kernels, 2); }, throws("finding the device", "the mock refuses"));
  driver->failing = "cuModuleLoadData";
  EXPECT_THAT([&] { run(kernels, 0); }, throws("loading a kernel", "the mock refuses"));
  driver->failing = "cuLaunchKernel";
  EXPECT_THAT([&] { run(kernels, 0); }, throws("launching a kernel", "the mock refuses"));
  driver->failing = "";
  run(kernels, 0);
  EXPECT_EQ(driver->launches.size(), 1);
  EXPECT_THAT(driver->current, testing::IsEmpty());
}

}  // namespace
}  // namespace bitgauge::elementwise
