// NVRTC, loaded on first use, so that neither building nor importing bitgauge needs CUDA.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "core/fail.h"
#include "elementwise/cuda/cuda.h"

namespace bitgauge::elementwise {
namespace {

/// The functions that we use. Each returns 0 on success.
struct Nvrtc {
  int (*create)(void** program, const char* source, const char* name, int headers, const char* const* texts,
                const char* const* names);
  int (*destroy)(void** program);
  int (*compile)(void* program, int count, const char* const* options);
  int (*log_size)(void* program, std::size_t* size);
  int (*log)(void* program, char* text);
  int (*cubin_size)(void* program, std::size_t* size);
  int (*cubin)(void* program, char* bytes);
  int (*ptx_size)(void* program, std::size_t* size);
  int (*ptx)(void* program, char* text);
  const char* (*describe)(int status);
};

std::optional<Nvrtc> load() {
  void* library = open_nvrtc();
  if (!library) return std::nullopt;
  const auto find = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    return function != nullptr;
  };
  Nvrtc api{};
  if (find(api.create, "nvrtcCreateProgram") && find(api.destroy, "nvrtcDestroyProgram") &&
      find(api.compile, "nvrtcCompileProgram") && find(api.log_size, "nvrtcGetProgramLogSize") &&
      find(api.log, "nvrtcGetProgramLog") && find(api.cubin_size, "nvrtcGetCUBINSize") &&
      find(api.cubin, "nvrtcGetCUBIN") && find(api.ptx_size, "nvrtcGetPTXSize") &&
      find(api.ptx, "nvrtcGetPTX") && find(api.describe, "nvrtcGetErrorString")) {
    return api;
  }
  dlclose(library);
  return std::nullopt;
}

/// A failure is not remembered, because the library may yet arrive with an import of PyTorch.
std::optional<Nvrtc> nvrtc() {
  static std::mutex mutex;
  static std::optional<Nvrtc> loaded;
  const std::scoped_lock lock(mutex);
  if (!loaded) loaded = load();
  return loaded;
}

/// A cubin for "sm_90", and PTX for "compute_90".
std::string compile(const std::string& source, std::string_view architecture) {
  const std::optional<Nvrtc> found = nvrtc();
  if (!found) {
    const char* chosen = std::getenv("BITGAUGE_NVRTC");
    if (chosen) fail("elementwise: BITGAUGE_NVRTC is {}, which does not load as NVRTC", quote(chosen));
    fail(
        "elementwise: NVRTC was not found; install CUDA 12 or 13, or set BITGAUGE_NVRTC to the path of "
        "libnvrtc.so");
  }
  const Nvrtc& api = *found;
  const auto check = [&](int status) {
    if (status != 0) fail("elementwise: NVRTC failed with {}", api.describe(status));
  };

  void* program = nullptr;
  check(api.create(&program, source.c_str(), "elementwise.cu", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, api.destroy);
  const auto read = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };

  const std::string target = fmt::format("--gpu-architecture={}", architecture);
  const std::array options{target.c_str(), "--std=c++17", "--fmad=false"};
  if (const int status = api.compile(program, options.size(), options.data()); status != 0) {
    const std::string log = read(api.log_size, api.log);
    constexpr int invalid_option = 5;
    if (status == invalid_option)
      fail<ValueError>("elementwise: this NVRTC does not know {}", quote(architecture));
    fail("elementwise: NVRTC could not compile for {}: {}", architecture, log.c_str());
  }
  return architecture.starts_with("sm_") ? read(api.cubin_size, api.cubin) : read(api.ptx_size, api.ptx);
}

}  // namespace

bool cuda_compiler_available() { return nvrtc().has_value(); }

std::string compile_cuda(const std::string& source, std::string_view architecture) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  if (!architecture.starts_with("sm_") || !std::ranges::all_of(architecture, is_word)) {
    fail<ValueError>("elementwise: an architecture is written like \"sm_90\", but got {}",
                     quote(architecture));
  }
  return compile(source, architecture);
}

std::string compile_for_gpu(const std::string& source, int architecture) {
  try {
    return compile(source, fmt::format("sm_{}", architecture));
  } catch (const ValueError&) {
    if (architecture < 75) throw;
    return compile(source, "compute_75");
  }
}

}  // namespace bitgauge::elementwise
