#include <cuda_runtime_api.h>

#include <utility>

#include "core/fail.h"
#include "device/driver.h"
#include "device/runtime.h"

namespace bitgauge::device {
namespace {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the caller's next check would take our error for its own.
  fail("CUDA: {} failed: {} ({})", doing, cudaGetErrorString(status), cudaGetErrorName(status));
}

cudaStream_t handle_of(Stream stream) { return static_cast<cudaStream_t>(stream.handle); }

/// Owns `resource`. A release cannot throw; it fails only once the device is lost or the process is ending.
template <class Release>
std::shared_ptr<void> owner(void* resource, int device, Release release) {
  return {resource, [device, release](void* owned) {
            try {
              const DeviceScope scope(device);
              release(owned);
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
            }
          }};
}

class CudaRuntime final : public Runtime {
 public:
  Facts facts(int device) const override {
    const DeviceScope scope(device);
    const auto attribute = [device](cudaDeviceAttr which) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, which, device), "asking about the device");
      return value;
    };
    return {attribute(cudaDevAttrMultiProcessorCount),
            10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor)};
  }

  std::shared_ptr<void> allocate(Stream stream, std::size_t bytes) const override {
    const DeviceScope scope(stream.device);
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, handle_of(stream)), "allocating memory");
    return owner(memory, stream.device,
                 [stream](void* owned) { check(cudaFreeAsync(owned, handle_of(stream)), "freeing memory"); });
  }

  void clear(Stream stream, void* memory, std::size_t bytes) const override {
    const DeviceScope scope(stream.device);
    check(cudaMemsetAsync(memory, 0, bytes, handle_of(stream)), "clearing memory");
  }

  bool is_capturing(Stream stream) const override {
    const DeviceScope scope(stream.device);
    cudaStreamCaptureStatus capture{};
    check(cudaStreamIsCapturing(handle_of(stream), &capture), "asking about the stream");
    return capture != cudaStreamCaptureStatusNone;
  }

  void download(Stream stream, void* to, const void* from, std::size_t bytes) const override {
    const DeviceScope scope(stream.device);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, handle_of(stream)), "copying to the host");
    check(cudaStreamSynchronize(handle_of(stream)), "waiting for the stream");
  }

  void launch(Stream stream, const void* kernel, Grid grid, std::size_t shared_bytes,
              void** arguments) const override {
    const DeviceScope scope(stream.device);
    check(cudaLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads), arguments, shared_bytes,
                           handle_of(stream)),
          "launching a kernel");
  }

  std::shared_ptr<void> load(int device, const void* image, const char* name) const override {
    const DeviceScope scope(device);
    CUmodule module = nullptr;
    driver().check(driver().load_module(&module, image), "loading a kernel");
    auto loaded = owner(module, device, [](void* owned) {
      driver().check(driver().unload_module(static_cast<CUmodule>(owned)), "unloading a kernel");
    });
    CUfunction function = nullptr;
    driver().check(driver().find_function(&function, module, name), "finding a kernel");
    return {std::move(loaded), function};
  }

  void launch_loaded(Stream stream, void* kernel, Grid grid, void** arguments) const override {
    const DeviceScope scope(stream.device);
    driver().check(driver().launch(static_cast<CUfunction>(kernel), grid.blocks, 1, 1, grid.threads, 1, 1, 0,
                                   handle_of(stream), arguments, nullptr),
                   "launching a kernel");
  }
};

}  // namespace

const Runtime* cuda_runtime() {
  static const CudaRuntime runtime;
  return &runtime;
}

}  // namespace bitgauge::device
