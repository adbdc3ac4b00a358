#include <algorithm>
#include <cmath>

#include "data/padding.h"
#include "engine/twin_session.h"
#include "graph/inspect/twin.h"
#include "quantize/inspect/layers.h"
#include "quantize/pass.h"

namespace bitgauge::pipeline {
namespace {

/// A layer gives thousands of values for each, so a few are enough.
constexpr std::int64_t most_samples = 8;

class Energy {
 public:
  void add(std::span<const float> exact, std::span<const float> rounded) {
    for (std::size_t i = 0; i < exact.size(); ++i) {
      const double value = exact[i];
      const double error = rounded[i] - value;
      if (!std::isfinite(error)) continue;
      signal_ += value * value;
      noise_ += error * error;
    }
  }

  std::optional<double> decibels() const {
    constexpr double limit = 300;
    if (signal_ == 0 && noise_ == 0) return std::nullopt;
    return std::clamp(10 * (std::log10(signal_) - std::log10(noise_)), -limit, limit);
  }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

}  // namespace

void measure_errors(const Inspection& inspection, report::Findings& findings) {
  const QuantizeOptions& options = inspection.options;
  std::vector<report::LayerFinding> layers;
  std::vector<std::string> tensors;
  for (const graph::Part& part : inspection.parts.list) {
    if (part.rounded_result.empty()) continue;
    layers.push_back({part.name, part.op_type, part.rounded_result});
    tensors.push_back(part.rounded_result);
  }
  if (layers.empty()) return;

  constexpr std::string_view stage = "comparing layers";
  announce(options.progress, stage);
  const std::filesystem::path twin = inspection.float_model.parent_path() / "twin.onnx";
  graph::write_twin(inspection.float_model, inspection.int8_model, tensors, twin);
  engine::TwinSession session(twin, options.threads);

  std::vector<Energy> so_far(layers.size());
  std::vector<Energy> alone(layers.size());
  const std::int64_t wanted =
      std::min({most_samples, options.verify, inspection.dataset.summary().available});
  const auto stream = inspection.dataset.stream(wanted, {});
  while (findings.samples < wanted) {
    const std::optional<data::Batch> batch = stream->next();
    if (!batch) break;
    const data::Padding padding(session.input_names(), batch->inputs);
    for (std::vector<Energy>* energies : {&so_far, &alone}) {
      session.run(batch->inputs, [&](std::size_t index, const Dims& shape, auto exact, auto rounded) {
        // The last rows of a fixed batch may be repeats.
        const bool by_sample = !shape.empty() && shape[0] == batch->rows;
        const std::size_t count = by_sample ? exact.size() / batch->rows * batch->samples : exact.size();
        const std::span<const std::uint8_t> real = padding.real_positions(shape);
        const std::size_t each = real.empty() ? count : exact.size() / real.size();
        for (std::size_t first = 0; first < count; first += each) {
          if (real.empty() || real[first / each] != 0)
            (*energies)[index].add(exact.subspan(first, each), rounded.subspan(first, each));
        }
        return energies == &alone;
      });
    }
    findings.samples += batch->samples;
    announce(options.progress, stage, findings.samples, std::max(findings.samples, wanted));
  }

  for (std::size_t index = 0; index < layers.size(); ++index) {
    layers[index].so_far = so_far[index].decibels();
    layers[index].alone = alone[index].decibels();
  }
  findings.layers = std::move(layers);
}

}  // namespace bitgauge::pipeline
