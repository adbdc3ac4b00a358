// The error of an output about its mean, with every sample counting alike.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bitgauge/verdict.h"
#include "evaluate/power.h"
#include "evaluate/sample.h"
#include "evaluate/tally.h"

namespace bitgauge::evaluation {

/// What is usual for an output, from its first samples in the float model. All are medians, so that one wild
/// sample changes nothing.
struct Baseline {
  struct Form {
    /// That of the channels; -1 for none.
    int axis = -1;
    /// Whether a number added to all channels of one position means nothing, as with logits.
    bool is_relative = false;
    /// Whether a sample may be empty, as a mask may. It is then judged as if it had the usual signal.
    bool may_be_empty = false;
  };

  Baseline(Form form, std::span<const Sample* const> first);

  Form form;
  /// For each channel its mean, and the mean square about that.
  std::vector<double> centres;
  std::vector<double> powers;
  /// The same over all channels.
  double power = 0;
};

class NoiseMeter {
 public:
  /// `baseline` must outlive it.
  explicit NoiseMeter(const Baseline& baseline) : baseline_(&baseline), channels_(baseline.centres.size()) {}

  /// The shapes must agree. Values that are not finite in both are left out. Returns the sample's noise over
  /// its signal, with the quiet channels counting as much as the loud ones.
  double add(const Sample& expected, const Sample& actual);

  bool is_empty() const { return ratios_.count == 0; }
  /// None of them has a bar.
  Measure overall() const;
  Measure worst_sample() const;
  /// Of the channels from `first` on.
  std::optional<OutputNoise::Channel> worst_channel(std::int64_t first = 0) const;
  std::optional<double> cosine() const;
  /// How many values were finite in the float model only.
  std::int64_t non_finite() const { return non_finite_; }

 private:
  const Baseline* baseline_;
  Tally ratios_;
  /// Each sample is scaled to a signal of 1. Empty once the number of channels has changed.
  std::vector<Power> channels_;
  double cosines_ = 0;
  std::int64_t cosine_count_ = 0;
  std::int64_t non_finite_ = 0;
};

}  // namespace bitgauge::evaluation
