#include "profile/runner.h"

#include <utility>

#include "runtime/inputs.h"

namespace bitgauge::profiling {

Runner::Runner(const ProfileOptions& options, const published::Source& model, const data::Driver* driver)
    : driver_(driver) {
  if (driver != nullptr) {
    const runtime::SessionOptions where{.threads = options.threads, .device = options.device};
    chain_ = std::make_unique<runtime::Chain>(model.parts(), where, model.name());
  } else {
    engine_ = std::make_unique<InferenceEngine>(model.parts().front(),
                                                EngineOptions{options.device, options.threads});
    engine_->profile_model_time();
  }
}

void Runner::run(std::span<const Tensor> batch, std::optional<Tensor>& choices) {
  if (engine_) {
    engine_->run(runtime::views_of(batch));
    return;
  }
  std::vector<Tensor> sample;
  for (const Tensor& tensor : batch) sample.push_back(runtime::contiguous_copy(tensor.view()));
  if (choices && driver_->makes_choices()) sample.push_back(runtime::contiguous_copy(choices->view()));
  runtime::Session::Result result = chain_->run(driver_, sample);
  if (!choices && driver_->makes_choices()) choices = std::move(result.outputs.back());
  times_.push_back(result.time);
}

std::vector<Milliseconds> Runner::model_times() {
  return engine_ ? engine_->model_times() : std::exchange(times_, {});
}

}  // namespace bitgauge::profiling
