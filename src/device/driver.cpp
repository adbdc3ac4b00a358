#include "device/driver.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "core/fail.h"

// cuda.h renames some functions with macros, such as cuCtxPushCurrent to cuCtxPushCurrent_v2.
#define BITGAUGE_TEXT(name) #name
#define BITGAUGE_SYMBOL(name) BITGAUGE_TEXT(name)

namespace bitgauge::device {
namespace {

Driver load() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("CUDA: the NVIDIA driver is not installed, or does not load: {}", dlerror());
  const auto find = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    if (!function) fail("CUDA: the NVIDIA driver is too old: it has no {}", name);
  };
  Driver api{};
  find(api.initialize, BITGAUGE_SYMBOL(cuInit));
  find(api.describe, BITGAUGE_SYMBOL(cuGetErrorString));
  find(api.device_at, BITGAUGE_SYMBOL(cuDeviceGet));
  find(api.retain_context, BITGAUGE_SYMBOL(cuDevicePrimaryCtxRetain));
  find(api.current_device, BITGAUGE_SYMBOL(cuCtxGetDevice));
  find(api.push_context, BITGAUGE_SYMBOL(cuCtxPushCurrent));
  find(api.pop_context, BITGAUGE_SYMBOL(cuCtxPopCurrent));
  find(api.load_module, BITGAUGE_SYMBOL(cuModuleLoadData));
  find(api.unload_module, BITGAUGE_SYMBOL(cuModuleUnload));
  find(api.find_function, BITGAUGE_SYMBOL(cuModuleGetFunction));
  find(api.launch, BITGAUGE_SYMBOL(cuLaunchKernel));
  api.check(api.initialize(0), "starting the driver");
  return api;
}

/// The context that the runtime, and so PyTorch, uses. It is kept until the process ends.
CUcontext primary_context(CUdevice device) {
  static std::mutex mutex;
  // Never destroyed, since a static object's destructor may still free device memory.
  static auto& contexts = *new std::map<CUdevice, CUcontext>;
  const std::scoped_lock lock(mutex);
  CUcontext& context = contexts[device];
  if (!context) driver().check(driver().retain_context(&context, device), "opening the device");
  return context;
}

}  // namespace

void Driver::check(CUresult status, const char* doing) const {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  if (describe(status, &text) != CUDA_SUCCESS) text = "unknown error";
  fail("CUDA: {} failed: {} (driver error {})", doing, text, static_cast<int>(status));
}

const Driver& driver() {
  static const Driver loaded = load();
  return loaded;
}

DeviceScope::DeviceScope(int index) : driver_(driver()) {
  CUdevice wanted = 0;
  driver_.check(driver_.device_at(&wanted, index), "finding the device");
  // It fails on a thread that has no context yet.
  CUdevice current = 0;
  if (driver_.current_device(&current) == CUDA_SUCCESS && current == wanted) return;
  driver_.check(driver_.push_context(primary_context(wanted)), "choosing the device");
  pushed_ = true;
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  // It can fail only if the driver has shut down, and then there is nothing to restore.
  if (pushed_) driver_.pop_context(&popped);
}

}  // namespace bitgauge::device
