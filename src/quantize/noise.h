#pragma once

#include <string>
#include <vector>

#include "bitgauge/summary.h"
#include "bitgauge/tensor.h"

namespace bitgauge::pipeline {

/// The values of the real samples of one output, as float64.
struct Values {
  Values(const Tensor& tensor, std::int64_t samples, std::int64_t rows);

  Dims shape;
  std::vector<double> values;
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
  struct Power {
    double signal = 0;
    double noise = 0;
    std::int64_t count = 0;

    void add(double reference, double quantized);
    double decibels() const;
  };
  struct Axis {
    int axis;
    std::vector<Power> channels;
  };

  Power total_;
  std::optional<std::vector<Axis>> axes_;
  std::int64_t non_finite_ = 0;
  std::int64_t mismatched_batches_ = 0;
};

}  // namespace bitgauge::pipeline
