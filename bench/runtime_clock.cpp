// Stands in for ONNX Runtime, as BITGAUGE_ONNXRUNTIME, and adds up the processor time that the real one
// takes. At exit it writes those seconds to the file that RUNTIME_CLOCK_FILE names.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>

namespace {

struct Total {
  ~Total() {
    std::ofstream(std::getenv("RUNTIME_CLOCK_FILE")) << static_cast<double>(ticks) / CLOCKS_PER_SEC;
  }
  std::clock_t ticks = 0;
} total;

/// Counts its own lifetime, unless another is already counting.
struct Stopwatch {
  Stopwatch() { total.ticks -= depth++ == 0 ? std::clock() : 0; }
  ~Stopwatch() { total.ticks += --depth == 0 ? std::clock() : 0; }
  static inline int depth = 0;
};

const OrtApiBase& real_base() {
  static const OrtApiBase* const base = [] {
    const Stopwatch stopwatch;
    return reinterpret_cast<decltype(&OrtGetApiBase)>(
        dlsym(dlopen(REAL_RUNTIME, RTLD_NOW), "OrtGetApiBase"))();
  }();
  return *base;
}

template <auto member>
void time_calls(OrtApi& api) {
  static const auto real = api.*member;
  api.*member = [](auto... arguments) noexcept {
    const Stopwatch stopwatch;
    return real(arguments...);
  };
}

const OrtApi* timed_api(std::uint32_t version) noexcept {
  static OrtApi api = *real_base().GetApi(version);
  time_calls<&OrtApi::CreateEnv>(api);
  time_calls<&OrtApi::CreateSession>(api);
  time_calls<&OrtApi::Run>(api);
  time_calls<&OrtApi::ReleaseSession>(api);
  return &api;
}

}  // namespace

[[gnu::visibility("default")]] const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase base{timed_api, real_base().GetVersionString};
  return &base;
}
