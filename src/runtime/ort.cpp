#include "runtime/ort.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/cores.h"
#include "core/fail.h"
#include "core/scratch_folder.h"
#include "core/temporary_folder.h"
#include "ir/files.h"
#include "operators/nodes/registry.h"
#include "runtime/library.h"

namespace bitgauge::runtime {
namespace {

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

[[noreturn]] void refuse(const std::string& name, const std::string& cause) {
  constexpr std::string_view limit = "domain ai.onnx is till opset ";
  if (const std::size_t at = cause.find(limit); at != std::string::npos) {
    fail("{} needs a newer ONNX Runtime: the one in use takes operator sets up to {}", name,
         std::strtol(&cause[at + limit.size()], nullptr, 10));
  }
  fail("ONNX Runtime cannot load {}: {}", name, printable(cause));
}

/// ONNX Runtime's optimiser takes FP8 for integers. It fuses it into kernels that refuse it, and drops a Relu
/// before its Q node, which changes the results.
Ort::SessionOptions suited_to(const ir::Model& model, const Ort::SessionOptions& options) {
  Ort::SessionOptions result = options.Clone();
  const auto is_float8 = [](const ir::Value* value) { return value->type == ir::float8_type; };
  if (std::ranges::none_of(model.values(), is_float8)) return result;
  result.AddConfigEntry("session.disable_quant_qdq", "1");
  result.AddConfigEntry("optimization.disable_specified_optimizers", "ReluQuantRewrite;ClipQuantRewrite");
  return result;
}

Ort::SessionOptions suited_to(const std::filesystem::path& path, const Ort::SessionOptions& options) try {
  return suited_to(ir::load(path), options);
} catch (const Error&) {
  return options.Clone();  // Whether the file can be run is for ONNX Runtime to say.
}

}  // namespace

Ort::Env& environment() {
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
  environment();
  Ort::SessionOptions result;
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  // Left to itself, ONNX Runtime takes every core of the machine, even those that this process may not use.
  result.SetIntraOpNumThreads(is_confined() ? thread_count(options.threads) : options.threads);
  // Threads that spin between runs would slow the other model of a comparison, and the readers of samples.
  result.AddConfigEntry("session.force_spinning_stop", "1");
  if (!options.integer_kernels) {
    result.AddConfigEntry("session.disable_quant_qdq", "1");
    // A dynamic layer has only an integer kernel. With this it takes the slower one that cannot saturate.
    result.AddConfigEntry("session.x64quantprecision", "1");
  }
  operators::register_operators(result, options.threads);
  if (options.weights == Weights::mapped) result.AddConfigEntry("session.disable_prepacking", "1");
  if (options.weights == Weights::packed_in_files) result.AddConfigEntry("session.use_env_allocators", "1");
  if (options.device.kind == Device::Kind::cuda) add_cuda(result, options.device.index);
  if (!options.recording_folder.empty()) result.EnableProfiling((options.recording_folder / "nodes").c_str());
  return result;
}

Ort::Session open_session(const std::filesystem::path& path, const Ort::SessionOptions& options,
                          const std::string& name) {
  try {
    return {environment(), path.c_str(), suited_to(path, options)};
  } catch (const Ort::Exception& error) {
    const std::string cause = error.what();
    // It refuses the links of a download cache. Our reader follows those, and refuses the others.
    if (cause.find("External data path") != std::string::npos)
      return open_session(ir::load(path), options, name);
    refuse(name, cause);
  }
}

Ort::Session open_session(const ir::Model& model, const Ort::SessionOptions& options,
                          const std::string& name) {
  const ScratchFolder scratch;
  const std::filesystem::path copy = scratch.path() / "copy.onnx";
  save_temporary(model, copy);
  try {
    return {environment(), copy.c_str(), suited_to(model, options)};
  } catch (const Ort::Exception& error) {
    refuse(name, error.what());
  }
}

void save_optimised(const ir::Model& model, Ort::SessionOptions options,
                    const std::filesystem::path& optimised, const std::string& name) {
  // ONNX Runtime does not say that it is the disk that is full. It writes its copy beside ours.
  std::error_code unknown;
  if (const std::int64_t needed = 2 * bytes_of(model);
      std::cmp_less(std::filesystem::space(temporary_folder(), unknown).available, needed))
    fail_for_temporary_room("optimise the model", needed,
                            std::make_error_code(std::errc::no_space_on_device));
  options.SetOptimizedModelFilePath(optimised.c_str());
  options.AddConfigEntry("session.optimized_model_external_initializers_file_name", "optimised.data");
  options.AddConfigEntry("session.disable_prepacking", "1");
  open_session(model, options, name);
}

}  // namespace bitgauge::runtime
