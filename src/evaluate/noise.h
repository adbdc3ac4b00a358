#pragma once

#include <span>
#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "bitgauge/tensor.h"
#include "data/dataset.h"
#include "data/padding.h"
#include "evaluate/power.h"

namespace bitgauge::evaluation {

/// The stretches of a tensor that are neither padding nor the repeats that fill up a fixed batch.
std::vector<data::Stretch> real_values(const Dims& shape, bool channels_first, const data::Batch& batch,
                                       const data::Padding& padding);

/// The values of the real samples of one output, as float64.
struct Values {
  Values(const Tensor& tensor, std::int64_t samples, std::int64_t rows);

  /// Makes NaN of all other values, so that a NoiseMeter skips them.
  void keep_only(std::span<const data::Stretch> stretches);

  Dims shape;
  std::vector<double> values;
  /// How many samples the values are of, one after the other; 1 if they cannot be told apart.
  std::int64_t parts = 1;
};

/// Adds up the signal and the noise of one output, in all and for each channel.
class NoiseMeter {
 public:
  /// Values that are not finite in `reference` are left out, and so is a batch whose shapes differ.
  void add(const Values& reference, const Values& quantized);

  /// Nothing if no batch could be compared.
  std::optional<OutputNoise> result(const std::string& name) const;
  /// How many values were finite in the reference only.
  std::int64_t non_finite() const { return non_finite_; }
  std::int64_t mismatched_batches() const { return mismatched_batches_; }

 private:
  struct Axis {
    int axis;
    std::vector<Power> channels;
  };

  void add_cosines(const Values& reference, const Values& quantized);

  Power total_;
  double cosines_ = 0;
  std::int64_t cosine_count_ = 0;
  std::optional<std::vector<Axis>> axes_;
  std::int64_t non_finite_ = 0;
  std::int64_t mismatched_batches_ = 0;
};

}  // namespace bitgauge::evaluation
