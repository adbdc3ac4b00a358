// How far all the outputs of one model are from another's.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "bitgauge/quantize.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/meanings.h"
#include "evaluate/top1.h"

namespace bitgauge::evaluation {

class Scorecard {
 public:
  /// All arguments must outlive it. `labels` are by sample index, and may be empty. A budget's bars hold even
  /// if the size was chosen.
  Scorecard(const Meanings& meanings, const Budget& budget, std::span<const std::int64_t> labels,
            bool size_was_chosen = false);

  /// Returns the batch's strain: how far apart its outputs are, in units that put each one's usual bar
  /// near 1.
  double add(const Run& expected, std::span<const Tensor> actual,
             const data::Transcript* transcript = nullptr);
  /// The same for a batch that is not to count. Several threads may call it at once.
  double strain(const Run& expected, std::span<const Tensor> actual) const;

  std::int64_t samples() const { return samples_; }
  /// Without the times. Outputs that had nothing to compare are left out.
  Comparison comparison() const;

 private:
  struct Output {
    std::unique_ptr<Judge> judge;
    NoiseMeter meter;
    Share other_shapes;
    double worst_distance = 0;
    std::optional<OutputNoise::Sample> worst_sample;
  };

  Output fresh(std::size_t index) const;
  /// The mean distance of the samples, as `Judge::add` has it.
  double measure(std::size_t index, Output& output, std::span<const Samples> expected,
                 std::span<const Samples> actual, const data::Batch& batch,
                 const data::Transcript* transcript, bool for_strain_only) const;
  bool goes_by_noise(std::size_t index) const;
  double tolerance(std::size_t index) const;
  std::vector<Measure> measures(std::size_t index) const;

  const Meanings& meanings_;
  const Budget& budget_;
  bool size_was_chosen_;
  std::vector<Output> outputs_;
  Top1 top1_;
  std::int64_t samples_ = 0;
};

}  // namespace bitgauge::evaluation
