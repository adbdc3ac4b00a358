// The way to ONNX Runtime. Only this layer includes it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "runtime/session.h"

namespace bitgauge::runtime {

/// Calls `load_runtime_library` on first use. Nothing in `Ort::` works before that.
Ort::Env& environment();

Ort::SessionOptions runtime_options(const SessionOptions& options);

/// `name` is what errors call the model.
Ort::Session open_session(const std::filesystem::path& path, const Ort::SessionOptions& options,
                          const std::string& name);
/// Through a copy in the folder for temporary files.
Ort::Session open_session(const ir::Model& model, const Ort::SessionOptions& options,
                          const std::string& name);
/// Writes the graph that ONNX Runtime would run to `optimised`, with its weights in a file beside that.
void save_optimised(const ir::Model& model, Ort::SessionOptions options,
                    const std::filesystem::path& optimised, const std::string& name);

struct Session::State {
  State(Ort::Session session, std::string name, bool scores_in_maps = false);

  Ort::Session session;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<bool> is_text;
  std::vector<std::string> outputs;
  /// A run must ask for something, even if none of it is returned.
  std::vector<std::string> fetched;
};

}  // namespace bitgauge::runtime
