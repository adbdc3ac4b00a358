#include "evaluate/sample.h"

#include <algorithm>

#include "core/dispatch.h"
#include "evaluate/kinds/spectrogram.h"

namespace bitgauge::evaluation {
namespace {

/// Only then does the tensor end in the repeats that fill up a fixed batch.
bool begins_with_batch(const Dims& shape, const data::Batch& batch) {
  return !shape.empty() && shape[0] == batch.rows;
}

}  // namespace

std::vector<data::Stretch> real_values(const Dims& shape, bool channels_first, const data::Batch& batch,
                                       const data::Padding& padding) {
  std::vector<data::Stretch> stretches = padding.real_values(shape, channels_first);
  if (!begins_with_batch(shape, batch)) return stretches;
  const std::int64_t repeats = element_count(shape) / batch.rows * batch.samples;
  for (auto& [begin, end] : stretches) {
    begin = std::min(begin, repeats);
    end = std::min(end, repeats);
  }
  return stretches;
}

FloatValues::FloatValues(const Tensor& tensor) {
  const TensorView view = tensor.view();
  if (tensor.dtype() == DType::float32) {
    values = {view.as<float>(), static_cast<std::size_t>(view.size())};
    return;
  }
  converted.resize(view.size());
  dispatch_any(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    std::transform(view.as<T>(), view.as<T>() + converted.size(), converted.begin(),
                   [](T value) { return static_cast<float>(value); });
  });
  values = converted;
}

Samples::Samples(const Tensor& tensor, const data::Batch& batch, bool channels_first,
                 const data::Padding& padding)
    : floats(tensor), dtype(tensor.dtype()) {
  Dims shape = tensor.shape();
  const std::vector<data::Stretch> real = padding.real_values(shape, channels_first);
  const bool is_batched = begins_with_batch(shape, batch);
  if (is_batched) shape[0] = 1;
  const std::int64_t size = element_count(shape);
  auto stretch = real.begin();
  for (std::int64_t row = 0; row < (is_batched ? batch.samples : 1); ++row) {
    const std::int64_t first = row * size;
    Sample& sample = list.emplace_back(shape, floats.values.subspan(first, size));
    while (stretch != real.end() && stretch->end <= first) ++stretch;
    for (auto each = stretch; each != real.end() && each->begin < first + size; ++each)
      sample.real.push_back({std::max(each->begin, first) - first, std::min(each->end - first, size)});
  }
}

void Samples::listen() {
  for (Sample& sample : list) {
    Floats heard = spectrogram(sample.values);
    const std::span<const float> values = spectrograms.emplace_back(std::move(heard.values));
    sample = {heard.shape, values, {{0, std::ssize(values)}}};
  }
}

}  // namespace bitgauge::evaluation
