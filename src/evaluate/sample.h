// A run's outputs, cut into samples.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/padding.h"

namespace bitgauge::evaluation {

/// The stretches of a tensor that are neither padding nor the repeats that fill up a fixed batch.
std::vector<data::Stretch> real_values(const Dims& shape, bool channels_first, const data::Batch& batch,
                                       const data::Padding& padding);

/// A tensor of any type as float32. It refers to the tensor if that has the type already.
struct FloatValues {
  explicit FloatValues(const Tensor& tensor);

  std::vector<float> converted;
  std::span<const float> values;
};

/// One sample's part of one output. It keeps the batch axis, with a length of 1.
struct Sample {
  Dims shape;
  std::span<const float> values;
  /// Those of its values that are not padding.
  std::vector<data::Stretch> real;
};

/// One output of one run. It refers to the tensor.
struct Samples {
  /// An output whose first axis is not the batch's is one sample.
  Samples(const Tensor& tensor, const data::Batch& batch, bool channels_first, const data::Padding& padding);

  /// Makes each sample the spectrogram of the waveform that it was.
  void listen();

  FloatValues floats;
  DType dtype;
  std::vector<Sample> list;
  std::vector<std::vector<float>> spectrograms;
};

/// A tensor seen as rows along one axis.
struct Rows {
  /// A negative `axis` stands for rows of one value.
  Rows(const Dims& shape, int axis)
      : length(axis < 0 ? 1 : shape[axis]), stride(axis < 0 ? 1 : contiguous_strides(shape)[axis]) {}

  /// Calls `body(position of the first value)` for each row that is not padding.
  template <class Body>
  void for_each(const Sample& sample, const Body& body) const {
    const std::int64_t block = length * stride;
    for (const auto [begin, end] : sample.real) {
      for (std::int64_t first = block > 0 ? (begin + block - 1) / block * block : end; first < end;
           first += block) {
        for (std::int64_t offset = 0; offset < stride; ++offset) body(first + offset);
      }
    }
  }

  std::int64_t length;
  std::int64_t stride;
};

}  // namespace bitgauge::evaluation
