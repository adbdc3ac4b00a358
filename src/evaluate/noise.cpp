#include "evaluate/noise.h"

#include <algorithm>
#include <cmath>

#include "core/array.h"
#include "core/dispatch.h"

namespace bitgauge::evaluation {
namespace {

/// With fewer values than this, a channel's ratio is mostly chance.
constexpr std::int64_t least_channel_values = 8;

/// ONNX does not say where the channels are. Images have them on axis 1, or last if height and width come
/// before them. Detectors and sequence models use either, so both are measured.
std::vector<int> channel_axes(const Dims& shape) {
  if (shape.size() < 2) return {};
  if (shape.size() == 2) return {1};
  if (shape.size() == 4) return {shape[1] == shape[2] && shape[2] != shape[3] ? 3 : 1};
  return {1, shape.size() - 1};
}

/// Only then does the tensor end in the repeats that fill up a fixed batch.
bool begins_with_batch(const Dims& shape, std::int64_t rows) { return !shape.empty() && shape[0] == rows; }

}  // namespace

std::vector<data::Stretch> real_values(const Dims& shape, bool channels_first, const data::Batch& batch,
                                       const data::Padding& padding) {
  std::vector<data::Stretch> stretches = padding.real_values(shape, channels_first);
  if (!begins_with_batch(shape, batch.rows)) return stretches;
  const std::int64_t repeats = element_count(shape) / batch.rows * batch.samples;
  for (auto& [begin, end] : stretches) {
    begin = std::min(begin, repeats);
    end = std::min(end, repeats);
  }
  return stretches;
}

Values::Values(const Tensor& tensor, std::int64_t samples, std::int64_t rows) : shape(tensor.shape()) {
  if (begins_with_batch(shape, rows)) parts = shape[0] = samples;
  values.resize(element_count(shape));
  dispatch_any(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    using Wide = std::conditional_t<std::is_class_v<T>, float, double>;
    std::transform(tensor.view().as<T>(), tensor.view().as<T>() + values.size(), values.begin(),
                   [](T value) { return static_cast<Wide>(value); });
  });
}

void Values::keep_only(std::span<const data::Stretch> stretches) {
  auto rest = values.begin();
  for (const auto [begin, end] : stretches) {
    std::fill(rest, values.begin() + begin, NAN);
    rest = values.begin() + end;
  }
  std::fill(rest, values.end(), NAN);
}

void NoiseMeter::add_cosines(const Values& reference, const Values& quantized) {
  const std::int64_t each = std::ssize(reference.values) / reference.parts;
  for (std::int64_t part = 0; part < reference.parts; ++part) {
    double product = 0;
    double theirs = 0;
    double ours = 0;
    for (std::int64_t i = part * each; i < (part + 1) * each; ++i) {
      const double x = reference.values[i];
      const double y = quantized.values[i];
      if (!std::isfinite(x) || !std::isfinite(y)) continue;
      product += x * y;
      theirs += x * x;
      ours += y * y;
    }
    // A sample of zeros has no direction.
    if (theirs == 0) continue;
    cosines_ += ours > 0 ? product / std::sqrt(theirs) / std::sqrt(ours) : 0;
    ++cosine_count_;
  }
}

void NoiseMeter::add(const Values& reference, const Values& quantized) {
  const Dims& shape = reference.shape;
  if (shape != quantized.shape) {
    ++mismatched_batches_;
    return;
  }
  for (std::size_t i = 0; i < reference.values.size(); ++i) {
    total_.add(reference.values[i], quantized.values[i]);
    if (std::isfinite(reference.values[i]) && !std::isfinite(quantized.values[i])) ++non_finite_;
  }

  add_cosines(reference, quantized);

  if (!axes_) {
    axes_.emplace();
    for (const int axis : channel_axes(shape)) axes_->push_back({axis, std::vector<Power>(shape[axis])});
  }
  // An axis whose length changes holds positions, not channels.
  std::erase_if(*axes_, [&](const Axis& each) {
    return each.axis >= shape.size() || shape[each.axis] != std::ssize(each.channels);
  });
  for (Axis& each : *axes_) {
    for_each_channel_run(shape, each.axis, [&](auto channel, auto begin, auto end) {
      for (auto i = begin; i < end; ++i) each.channels[channel].add(reference.values[i], quantized.values[i]);
    });
  }
}

std::optional<OutputNoise> NoiseMeter::result(const std::string& name) const {
  if (!axes_ || total_.count == 0) return std::nullopt;
  OutputNoise noise{name, total_.decibels()};
  if (cosine_count_ > 0) noise.cosine = std::min(cosines_ / static_cast<double>(cosine_count_), 1.0);
  for (const auto& [axis, channels] : *axes_) {
    for (std::int64_t index = 0; index < std::ssize(channels); ++index) {
      const Power& channel = channels[index];
      if (channel.signal == 0 || channel.count < least_channel_values) continue;
      if (!noise.worst_channel || channel.decibels() < noise.worst_channel->sqnr)
        noise.worst_channel = {axis, index, channel.decibels()};
    }
  }
  return noise;
}

}  // namespace bitgauge::evaluation
