// The CUDA driver, loaded on first use, for what the runtime cannot do.
#pragma once

#include <cuda.h>

namespace bitgauge::device {

struct Driver {
  decltype(&cuInit) initialize;
  decltype(&cuGetErrorString) describe;
  decltype(&cuDeviceGet) device_at;
  decltype(&cuDevicePrimaryCtxRetain) retain_context;
  decltype(&cuCtxGetDevice) current_device;
  decltype(&cuCtxPushCurrent) push_context;
  decltype(&cuCtxPopCurrent) pop_context;
  decltype(&cuModuleLoadData) load_module;
  decltype(&cuModuleUnload) unload_module;
  decltype(&cuModuleGetFunction) find_function;
  decltype(&cuLaunchKernel) launch;

  /// Throws Error unless `status` is success. `doing` is like "loading a kernel".
  void check(CUresult status, const char* doing) const;
};

/// Throws Error if the machine has no driver, or no device.
const Driver& driver();

/// Makes a device current while it lives. Going back with cudaSetDevice would create a context, and take
/// hundreds of megabytes, on a device that the thread may never have used.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

}  // namespace bitgauge::device
