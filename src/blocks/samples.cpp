#include "blocks/samples.h"

#include <limits>
#include <utility>

#include "ir/files.h"

namespace bitgauge::blocks {

Samples::Samples(const ir::Model& model, calibration::Pass pass, bool holds_out, const Progress& progress)
    : model_(model), pass_(std::move(pass)), holds_out_(holds_out), progress_(progress) {}

// With one thread, since more can change the last bit of a sum.
std::vector<Tensor> Samples::run(std::span<const Tensor> inputs) {
  if (!session_) session_.emplace(model_, runtime::SessionOptions{.threads = 1}, name_of(model_));
  return session_->run(inputs).outputs;
}

void Samples::for_each_batch(std::int64_t enough, const std::function<void(data::Batch&)>& body) {
  calibration::Pass pass = pass_;
  pass.is_over = [&] { return enough <= 0; };
  pass.run("reading the samples", progress_, [&](data::Batch& batch) {
    if (holds_out_ && calibration::is_held_out(batch)) return;
    enough -= batch.samples;
    if (driver() != nullptr && driver()->makes_choices())
      batch.inputs.push_back(
          std::move(drive(driver(), batch.inputs, std::bind_front(&Samples::run, this)).back()));
    body(batch);
  });
  session_.reset();
}

std::int64_t Samples::for_each_run(const std::function<void(std::span<const Tensor>)>& body) {
  std::int64_t samples = 0;
  for_each_batch(std::numeric_limits<std::int64_t>::max(), [&](const data::Batch& batch) {
    samples += batch.samples;
    if (driver() == nullptr) return body(batch.inputs);
    if (const auto inputs = driver()->only_step(batch.inputs)) return body(*inputs);
    const auto step = [&](std::span<const Tensor> inputs) {
      body(inputs);
      return run(inputs);
    };
    driver()->run(step, batch.inputs, data::Extent::at_once);
  });
  return samples;
}

}  // namespace bitgauge::blocks
