#pragma once

#include <span>
#include <string>
#include <vector>

#include "evaluate/kinds/reading.h"
#include "evaluate/noise.h"

namespace bitgauge::evaluation {

/// A model's outputs for one batch.
struct Run {
  const data::Batch& batch;
  std::span<const Tensor> outputs;
};

/// What each output means. It refers to none of its arguments afterwards.
struct Meanings {
  /// `first` holds at least one run. Outputs that `hints` lack are signals.
  Meanings(std::vector<std::string> input_names, std::vector<std::string> output_names, const Hints& hints,
           const OutputKinds& given, std::span<const Run> first);

  /// Each output of a run, cut into samples.
  std::vector<Samples> cut(const Run& run) const;

  std::vector<std::string> input_names;
  /// These four are in the order of the outputs.
  std::vector<std::string> names;
  std::vector<Hint> hints;
  std::vector<Reading> readings;
  std::vector<Baseline> baselines;
};

}  // namespace bitgauge::evaluation
