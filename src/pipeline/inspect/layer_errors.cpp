#include <algorithm>
#include <cmath>

#include "calibrate/pass.h"
#include "data/driver.h"
#include "data/padding.h"
#include "evaluate/power.h"
#include "evaluate/sample.h"
#include "pipeline/inspect/layers.h"
#include "runtime/twin.h"
#include "runtime/twin_session.h"

namespace bitgauge::pipeline {
namespace {

using calibration::announce;
using calibration::Pass;
using evaluation::Power;

/// A layer gives thousands of values for each, so a few are enough.
constexpr std::int64_t most_samples = 8;

/// Nothing for a layer that gave only zeros in both models.
std::optional<double> decibels(const Power& power) {
  if (power.signal == 0 && power.noise == 0) return std::nullopt;
  return power.decibels();
}

}  // namespace

void measure_errors(const Inspection& inspection, report::Findings& findings) {
  const QuantizeOptions& options = inspection.options;
  std::vector<report::LayerFinding> layers;
  std::vector<std::string> tensors;
  std::vector<const Part*> parts;
  for (const Part& part : inspection.parts.list) {
    if (part.rounded_result.empty()) continue;
    layers.push_back({part.name, part.op_type, part.rounded_result});
    tensors.push_back(part.rounded_result);
    parts.push_back(&part);
  }
  if (layers.empty()) return;

  constexpr std::string_view stage = "comparing layers";
  announce(options.progress, stage);
  runtime::TwinSession session(runtime::make_twin(inspection.float_model, inspection.int8_model, tensors),
                               options.threads);

  std::vector<Power> so_far(layers.size());
  std::vector<Power> alone(layers.size());
  const Pass pass{.dataset = inspection.dataset,
                  .samples = inspection.dataset.summary().available,
                  .enough = std::min(most_samples, options.verify)};
  const auto compare = [&](const data::Batch& batch, std::span<const Tensor> inputs,
                           std::vector<Power>& powers) {
    return session.run(inputs, [&](std::size_t index, const Dims& shape, auto exact, auto rounded) {
      const std::vector<float>& floors = parts[index]->floors;
      const data::Padding padding(parts[index]->mask, session.input_names(), inputs);
      const std::int64_t run = floors.size() > 1 ? contiguous_strides(shape)[1] : 1;
      for (const auto [begin, end] :
           evaluation::real_values(shape, parts[index]->channels_first, batch, padding)) {
        for (std::int64_t i = begin; i < end; ++i) {
          const float floor = floors.empty() ? -HUGE_VALF : floors[i / run % std::ssize(floors)];
          powers[index].add(std::max(exact[i], floor), std::max(rounded[i], floor));
        }
      }
      return &powers == &alone;
    });
  };
  findings.samples = pass.run(stage, options.progress, [&](const data::Batch& batch) {
    drive(inspection.dataset.driver(), batch.inputs, [&](std::span<const Tensor> inputs) {
      compare(batch, inputs, so_far);
      return compare(batch, inputs, alone);
    });
  });

  for (std::size_t index = 0; index < layers.size(); ++index) {
    layers[index].so_far = decibels(so_far[index]);
    layers[index].alone = decibels(alone[index]);
  }
  findings.layers = std::move(layers);
}

}  // namespace bitgauge::pipeline
