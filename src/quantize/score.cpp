#include "quantize/score.h"

#include <algorithm>

#include "core/dispatch.h"

namespace bitgauge::pipeline {

bool needs_simulation(Target target) {
  return target == Target::tensorrt || (target == Target::vnni && !engine::host_has_exact_dot_products());
}

void Top1::add(const Values& reference, const Values& quantized, const data::Batch& batch,
               std::span<const std::int64_t> labels) {
  const Dims& shape = reference.shape;
  const std::int64_t classes = std::ssize(reference.values) / batch.samples;
  const bool scores = !shape.empty() && shape == quantized.shape && classes > 1 &&
                      std::ranges::count(shape, classes) > 0 &&
                      (shape[0] == batch.samples || (shape.size() == 1 && batch.samples == 1));
  if (!scores) {
    if (!labels.empty())
      fail("--labels needs a first output with one row of class scores for each sample, but its shape is {}",
           to_string(shape));
    return;
  }
  for (std::int64_t row = 0; row < batch.samples; ++row) {
    const auto choice = [&](const Values& output) {
      const auto values = std::span(output.values).subspan(row * classes, classes);
      return std::ranges::max_element(values) - values.begin();
    };
    ++samples;
    agreeing += choice(reference) == choice(quantized);
    if (labels.empty()) continue;
    const std::int64_t label = labels[batch.indices[row]];
    if (label < 0 || label >= classes)
      fail("--labels gives class {}, but the model has classes 0 to {}", label, classes - 1);
    float_right += choice(reference) == label;
    int8_right += choice(quantized) == label;
  }
}

Score::Score(const engine::Session& reference, std::span<const std::int64_t> labels)
    : input_names(reference.input_names()), labels(labels), meters(reference.output_names().size()) {}

void Score::add(const data::Batch& batch, std::span<const Tensor> expected, std::span<const Tensor> actual) {
  const data::Padding padding(input_names, batch.inputs);
  samples += batch.samples;
  for (std::size_t index = 0; index < meters.size(); ++index) {
    Values theirs(expected[index], batch.samples, batch.rows);
    const Values ours(actual[index], batch.samples, batch.rows);
    if (index == 0) top1.add(theirs, ours, batch, labels);
    theirs.leave_out(padding, expected[index].shape());
    meters[index].add(theirs, ours);
  }
}

}  // namespace bitgauge::pipeline
