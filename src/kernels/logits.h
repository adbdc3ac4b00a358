// How far apart the probabilities are that two rows of logits stand for.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace bitgauge::kernels {

/// No class is taken as less likely than e to this power times the likeliest, so that a probability of 0
/// costs a finite amount.
inline constexpr float least_logit = -30;

struct LogitFigures {
  struct Side {
    /// The place of the first of the highest logits.
    std::int64_t best = 0;
    /// What a logit must lose to become the logarithm of its probability.
    double offset = 0;
  };

  Side theirs;
  Side ours;
  /// In nats: Kullback-Leibler's divergence of ours from theirs, and the entropy of theirs.
  double divergence = 0;
  double entropy = 0;
};

/// The rows have one length, above 0, and are multiplied by a positive `factor`. There is no result if
/// `theirs` holds a NaN; one in `ours` counts as the lowest logit. Equal rows have a divergence of exactly 0.
std::optional<LogitFigures> compare_logits(std::span<const float> theirs, std::span<const float> ours,
                                           float factor = 1);

}  // namespace bitgauge::kernels
