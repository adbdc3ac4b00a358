// How far one model's outputs are from another's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bitgauge/target.h"
#include "data/dataset.h"
#include "engine/session.h"
#include "quantize/noise.h"

namespace bitgauge::pipeline {

/// Whether a model for `target` must be judged without integer kernels, since this host's would saturate or
/// do not exist.
bool needs_simulation(Target target);

/// Counts top-1 matches, for a model whose first output has a row of class scores for each sample.
struct Top1 {
  std::int64_t samples = 0;
  std::int64_t agreeing = 0;
  std::int64_t float_right = 0;
  std::int64_t int8_right = 0;

  void add(const Values& reference, const Values& quantized, const data::Batch& batch,
           std::span<const std::int64_t> labels);
  double share(std::int64_t count) const { return static_cast<double>(count) / static_cast<double>(samples); }
};

struct Score {
  /// `labels` are by sample index, and may be empty.
  Score(const engine::Session& reference, std::span<const std::int64_t> labels);

  /// Both lists are in the order of the reference's outputs. Padded positions are left out.
  void add(const data::Batch& batch, std::span<const Tensor> expected, std::span<const Tensor> actual);

  std::vector<std::string> input_names;
  std::span<const std::int64_t> labels;
  std::vector<NoiseMeter> meters;
  Top1 top1;
  std::int64_t samples = 0;
};

}  // namespace bitgauge::pipeline
