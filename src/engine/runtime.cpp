#include "engine/runtime.h"

#include <fmt/ranges.h>
#include <sched.h>

#include <algorithm>
#include <thread>

#include "core/fail.h"
#include "engine/library.h"

namespace bitgauge::engine {
namespace {

/// Left to itself, ONNX Runtime takes every core of the machine, even those that this process may not use.
int default_threads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 0;
  return CPU_COUNT(&allowed) < static_cast<int>(std::thread::hardware_concurrency()) ? CPU_COUNT(&allowed)
                                                                                     : 0;
}

void add_cuda(Ort::SessionOptions& options, int index) {
  const std::vector<std::string> providers = Ort::GetAvailableProviders();
  if (std::ranges::count(providers, "CUDAExecutionProvider") == 0) {
    fail(
        "device cuda needs ONNX Runtime's CUDA provider, but this ONNX Runtime has only {}; set "
        "BITGAUGE_ONNXRUNTIME to the library of a GPU build, or use device cpu",
        fmt::join(providers, ", "));
  }
  OrtCUDAProviderOptions cuda;
  cuda.device_id = index;
  try {
    options.AppendExecutionProvider_CUDA(cuda);
  } catch (const Ort::Exception& error) {
    fail("ONNX Runtime's CUDA provider cannot start on cuda:{}: {}", index, printable(error.what()));
  }
}

}  // namespace

Ort::Env& runtime() {
  // Never destroyed: at exit, the library's own statics may already be gone.
  static Ort::Env* const environment = [] {
    Ort::InitApi(&load_runtime_library());
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "bitgauge");
    created->DisableTelemetryEvents();
    return created;
  }();
  return *environment;
}

Ort::SessionOptions runtime_options(const SessionOptions& options) {
  runtime();
  Ort::SessionOptions result;
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  result.SetIntraOpNumThreads(options.threads > 0 ? options.threads : default_threads());
  // Threads that spin between runs would slow the other model of a comparison, and the readers of samples.
  result.AddConfigEntry("session.force_spinning_stop", "1");
  if (!options.integer_kernels) {
    result.AddConfigEntry("session.disable_quant_qdq", "1");
    // A dynamic layer has only an integer kernel. With this it takes the slower one that cannot saturate.
    result.AddConfigEntry("session.x64quantprecision", "1");
  }
  if (options.device.kind == Device::Kind::cuda) add_cuda(result, options.device.index);
  if (!options.recording_folder.empty()) result.EnableProfiling((options.recording_folder / "nodes").c_str());
  return result;
}

Ort::Session open_session(const std::filesystem::path& path, const Ort::SessionOptions& options,
                          const std::string& name) {
  try {
    return {runtime(), path.c_str(), options};
  } catch (const Ort::Exception& error) {
    fail("ONNX Runtime cannot load {}: {}", name, printable(error.what()));
  }
}

}  // namespace bitgauge::engine
