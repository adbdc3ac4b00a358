#include "bitgauge/engine.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strided_loop.h"
#include "engine/inject.h"
#include "engine/time_log.h"
#include "ir/files.h"
#include "runtime/inputs.h"
#include "runtime/session.h"

namespace bitgauge {

struct InferenceEngine::State {
  State(const std::filesystem::path& model, const EngineOptions& options) : session(open(model, options)) {
    for (const InputSpec& input : inputs) {
      if (input.is_text)
        fail("{}: input {} is not a tensor of numbers", quote(model.string()), quote(input.name));
      input_names.push_back(input.name);
    }
    if (session.output_names().empty())
      fail("{} has no output that is a tensor of numbers", quote(model.string()));
  }

  // Our own reader goes first, for its messages and its check of external data.
  runtime::Session open(const std::filesystem::path& path, const EngineOptions& options) {
    const runtime::SessionOptions where{.threads = options.threads, .device = options.device};
    const std::string name = quote(path.string());
    {
      ir::Model model = ir::load(path);
      inputs = inputs_of(model);
      if (options.inject) injected = engine::inject(model, name);
      if (!injected.empty()) return {model, where, name};
    }
    return {path, where, name};
  }

  std::vector<InputSpec> inputs;
  Injected injected;
  std::vector<std::string> input_names;
  runtime::Session session;
  engine::TimeLog log{most_times};
};

InferenceEngine::InferenceEngine(const std::filesystem::path& model, const EngineOptions& options) {
  if (options.threads < 0 || options.threads > runtime::most_threads)
    fail<ValueError>("threads must be 0 to {}, but is {}", runtime::most_threads, options.threads);
  if (options.inject && options.device.kind != Device::Kind::cpu)
    fail<ValueError>("injected operators run only on the CPU");
  state_ = std::make_unique<State>(model, options);
}

InferenceEngine::InferenceEngine(InferenceEngine&& other) noexcept = default;
InferenceEngine& InferenceEngine::operator=(InferenceEngine&& other) noexcept = default;
InferenceEngine::~InferenceEngine() = default;

const std::vector<std::string>& InferenceEngine::input_names() const { return state_->input_names; }

const std::vector<std::string>& InferenceEngine::output_names() const {
  return state_->session.output_names();
}

const Injected& InferenceEngine::injected() const { return state_->injected; }

std::vector<Tensor> InferenceEngine::run(std::span<const TensorView> inputs) const {
  if (inputs.size() != state_->inputs.size()) {
    fail<ValueError>("got {} input(s), but the model takes {}", inputs.size(),
                     runtime::describe_inputs(state_->inputs));
  }
  std::vector<TensorView> views(inputs.begin(), inputs.end());
  std::vector<Tensor> copies;
  for (std::size_t index = 0; index < views.size(); ++index) {
    runtime::check_input(state_->inputs[index], views[index]);
    if (!is_contiguous(views[index]))
      views[index] = copies.emplace_back(runtime::contiguous_copy(views[index])).view();
  }
  runtime::Session::Result result = state_->session.run(views);
  state_->log.add(result.time);
  return std::move(result.outputs);
}

std::vector<Tensor> InferenceEngine::run(const std::map<std::string, TensorView>& inputs) const {
  const auto refuse = [&](const std::string& name, std::string_view fault) {
    fail<ValueError>("input {} is {}; the model takes {}", quote(name), fault,
                     runtime::describe_inputs(state_->inputs));
  };
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(state_->input_names, name) == 0) refuse(name, "unknown");
  }
  std::vector<TensorView> ordered;
  for (const std::string& name : state_->input_names) {
    if (!inputs.contains(name)) refuse(name, "missing");
    ordered.push_back(inputs.at(name));
  }
  return run(ordered);
}

void InferenceEngine::profile_model_time(bool enabled) { state_->log.enable(enabled); }

std::vector<Milliseconds> InferenceEngine::model_times() { return state_->log.take(); }

}  // namespace bitgauge
