// The way to ONNX Runtime. Only this layer includes it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "engine/session.h"

namespace bitgauge::engine {

/// Calls `load_runtime_library` on first use. Nothing in `Ort::` works before that.
Ort::Env& runtime();

Ort::SessionOptions runtime_options(const SessionOptions& options);

/// `name` is what errors call the model.
Ort::Session open_session(const std::filesystem::path& path, const Ort::SessionOptions& options,
                          const std::string& name);

struct Session::State {
  State(Ort::Session session, std::string name);

  Ort::Session session;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

}  // namespace bitgauge::engine
