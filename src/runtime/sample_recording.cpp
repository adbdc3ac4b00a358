#include "runtime/sample_recording.h"

namespace bitgauge::runtime {

void SampleRecording::run(const data::Driver* driver, std::span<const Tensor> sample) {
  steps_.push_back(0);
  drive(driver, sample, [&](std::span<const Tensor> inputs) {
    ++steps_.back();
    parts_.push_back(chain_.part_for(inputs));
    return chain_.run(inputs).outputs;
  });
}

std::optional<std::vector<RecordedRun>> SampleRecording::finish() {
  std::vector<RecordedRun> steps = chain_.finish_recording(parts_);
  if (steps.size() != parts_.size()) return std::nullopt;
  std::vector<RecordedRun> samples;
  Milliseconds end{};
  for (auto step = steps.begin(); const std::size_t count : steps_) {
    // Each part has a clock of its own.
    RecordedRun& sample = samples.emplace_back(std::max(step->start, end));
    for (const auto last = step + static_cast<std::ptrdiff_t>(count); step != last; ++step) {
      for (NodeEvent& node : step->nodes)
        sample.nodes.emplace_back(std::move(node)).start += sample.start + sample.duration - step->start;
      sample.duration += step->duration;
    }
    end = sample.start + sample.duration;
  }
  return samples;
}

}  // namespace bitgauge::runtime
