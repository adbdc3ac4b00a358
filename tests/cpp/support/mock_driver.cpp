// It refuses what the real driver would: no context, another device's kernel, an image that is not code, a
// name that the image lacks, or a grid out of range.
#include "support/mock_driver.h"

#include <elf.h>

#include <cstring>
#include <deque>
#include <string_view>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

struct CUctx_st {
  int device;
};
struct CUmod_st {
  int device;
  std::string image;
};
struct CUfunc_st {
  int device;
  std::string name;
};

namespace {

bitgauge::test::MockDriver state;
std::array<CUctx_st, 2> contexts{{{0}, {1}}};
std::deque<CUmod_st> modules;
std::deque<CUfunc_st> functions;

}  // namespace

bitgauge::test::MockDriver* mock_driver() { return &state; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

// NVRTC asks a driver that it finds for its cache.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the mock refuses";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < std::ssize(contexts) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (state.current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *device = state.current.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  state.current.push_back(context->device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  state.current.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (state.failing == "cuModuleLoadData") return CUDA_ERROR_OUT_OF_MEMORY;
  if (state.current.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  const auto* const bytes = static_cast<const char*>(image);
  std::string copy = bytes;
  if (copy.starts_with(ELFMAG)) {
    Elf64_Ehdr header;
    std::memcpy(&header, bytes, sizeof(header));
    copy.assign(bytes, header.e_shoff);  // The names come before the section headers.
  } else if (copy.find(".entry") == std::string::npos) {
    return CUDA_ERROR_INVALID_IMAGE;
  }
  ++state.modules;
  *module = &modules.emplace_back(state.current.back(), std::move(copy));
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) {
  --state.modules;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (module->image.find(name) == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  *function = &functions.emplace_back(module->device, name);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream stream, void** parameters, void**) {
  if (state.failing == "cuLaunchKernel") return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (state.current.empty() || state.current.back() != function->device) return CUDA_ERROR_INVALID_HANDLE;
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  auto& launch =
      state.launches.emplace_back(function->name, function->device, stream, std::int64_t{blocks} * threads);
  std::memcpy(launch.words.data(), parameters[0], sizeof(launch.words));
  return CUDA_SUCCESS;
}
