#include "evaluate/score.h"

#include <algorithm>

#include "core/dispatch.h"
#include "targets/target.h"

namespace bitgauge::evaluation {
namespace {

/// The class with the highest score, in the row that begins at `first`.
std::int64_t choice(const Values& output, std::int64_t first, std::int64_t classes) {
  const auto row = std::span(output.values).subspan(first, classes);
  return std::ranges::max_element(row) - row.begin();
}

}  // namespace

runtime::SessionOptions judging_options(Target target, int threads) {
  return {.threads = threads,
          .integer_kernels = targets::get(target).is_like_this_host(),
          .scores_in_maps = true};
}

void Top1::add_samples(const Values& reference, const Values& quantized, const data::Batch& batch,
                       std::span<const std::int64_t> labels) {
  const Dims& shape = reference.shape;
  const std::int64_t classes = std::ssize(reference.values) / batch.samples;
  const bool scores = !shape.empty() && shape == quantized.shape && classes > 1 &&
                      std::ranges::count(shape, classes) > 0 &&
                      (shape[0] == batch.samples || (shape.size() == 1 && batch.samples == 1));
  // A length that changes is that of a sequence, such as a waveform.
  if (!scores || (samples > 0 && classes != first_classes)) {
    if (!labels.empty())
      fail("--labels needs a first output with one row of class scores for each sample, but its shape is {}",
           to_string(shape));
    return;
  }
  first_classes = classes;
  samples += batch.samples;
  for (std::int64_t row = 0; row < batch.samples; ++row, ++rows) {
    const std::int64_t theirs = choice(reference, row * classes, classes);
    const std::int64_t ours = choice(quantized, row * classes, classes);
    agreeing += theirs == ours;
    if (labels.empty()) continue;
    const std::int64_t label = labels[batch.indices[row]];
    if (label < 0 || label >= classes)
      fail("--labels gives class {}, but the model has classes 0 to {}", label, classes - 1);
    float_right += theirs == label;
    int8_right += ours == label;
  }
}

void Top1::add_positions(const Values& reference, const Values& quantized, const data::Batch& batch,
                         std::span<const data::Stretch> real) {
  if (reference.shape != quantized.shape) return;
  samples += batch.samples;
  const std::int64_t classes = reference.shape[2];
  for (const auto [begin, end] : real) {
    for (std::int64_t first = begin; first < end; first += classes, ++rows)
      agreeing += choice(reference, first, classes) == choice(quantized, first, classes);
  }
}

Score::Score(const runtime::Session& reference, const ir::ChannelOrder& order,
             std::span<const std::int64_t> labels)
    : input_names(reference.input_names()), labels(labels), meters(reference.output_names().size()) {
  for (const std::string& name : reference.output_names()) has_channels_first.push_back(order.is_first(name));
}

void Score::add(const data::Batch& batch, std::span<const Tensor> expected, std::span<const Tensor> actual) {
  const data::Padding padding(input_names, batch.inputs);
  samples += batch.samples;
  for (std::size_t index = 0; index < meters.size(); ++index) {
    Values theirs(expected[index], batch.samples, batch.rows);
    const Values ours(actual[index], batch.samples, batch.rows);
    const Dims& shape = expected[index].shape();
    const std::vector<data::Stretch> real = real_values(shape, has_channels_first[index], batch, padding);
    if (index == 0) {
      if (begins_with_logits && labels.empty() && shape.size() == 3 && shape[2] > 1) {
        top1.add_positions(theirs, ours, batch, real);
      } else {
        top1.add_samples(theirs, ours, batch, labels);
      }
    }
    theirs.keep_only(real);
    meters[index].add(theirs, ours);
  }
}

}  // namespace bitgauge::evaluation
