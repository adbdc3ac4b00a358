#include <algorithm>
#include <cmath>

#include "evaluate/bars.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/tally.h"

namespace bitgauge::evaluation {
namespace {

/// No class is taken as less likely than e to this power, so that a probability of 0 costs a finite amount.
constexpr float least_logit = -30;

struct RowFigures {
  double divergence = 0;
  double entropy = 0;
  bool agrees = true;
};

/// Turns logits into distances from the highest. Returns its place.
std::int64_t lower(std::span<float> logits) {
  const auto best = std::ranges::max_element(logits);
  const float highest = *best;
  for (float& logit : logits) logit = logit - highest > least_logit ? logit - highest : least_logit;
  return best - logits.begin();
}

RowFigures compare_logits(std::span<float> theirs, std::span<float> ours) {
  const bool agrees = lower(theirs) == lower(ours);
  double their_sum = 0;
  double our_sum = 0;
  double own = 0;
  double cross = 0;
  for (std::size_t c = 0; c < theirs.size(); ++c) {
    const double weight = std::exp(theirs[c]);
    their_sum += weight;
    our_sum += std::exp(ours[c]);
    own += weight * theirs[c];
    cross += weight * ours[c];
  }
  return {std::max((own - cross) / their_sum + std::log(our_sum / their_sum), 0.0),
          std::log(their_sum) - own / their_sum, agrees};
}

/// Each is a choice between two classes. Their divergences add up.
RowFigures compare_independent(std::span<const float> theirs, std::span<const float> ours) {
  const auto logits = [](float yes) {
    constexpr float resolution = 1e-6F;
    return std::array{std::log(std::max(1 - yes, resolution)), std::log(std::max(yes, resolution))};
  };
  RowFigures row;
  for (std::size_t c = 0; c < theirs.size(); ++c) {
    std::array first = logits(theirs[c]);
    std::array second = logits(ours[c]);
    const RowFigures one = compare_logits(first, second);
    row = {row.divergence + one.divergence, row.entropy + one.entropy, row.agrees && one.agrees};
  }
  // Among many classes one is always on the edge, so there only the first counts.
  if (theirs.size() > 1)
    row.agrees =
        std::ranges::max_element(theirs) - theirs.begin() == std::ranges::max_element(ours) - ours.begin();
  return row;
}

class ScoreJudge final : public Judge {
 public:
  ScoreJudge(std::size_t index, const Reading& reading, float temperature)
      : index_(index), reading_(reading), temperature_(temperature) {}

  double add(const Pair& pair) override {
    const Sample& expected = *pair.expected[index_];
    if (reading_.axis >= expected.shape.size()) return 0;
    const Rows rows(expected.shape, reading_.axis);
    classes_ = std::max(classes_, static_cast<double>(rows.length));
    Tally divergences;
    std::vector<float> theirs(rows.length);
    std::vector<float> ours(rows.length);
    rows.for_each(expected, [&](std::int64_t first) {
      for (std::int64_t c = 0; c < rows.length; ++c) {
        theirs[c] = expected.values[first + c * rows.stride];
        ours[c] = pair.actual[index_]->values[first + c * rows.stride];
      }
      if (std::ranges::any_of(theirs, [](float value) { return std::isnan(value); })) return;
      const RowFigures row = compare(theirs, ours);
      divergences.add(row.divergence);
      entropies_.add(row.entropy);
      agreement_.add(row.agrees);
    });
    if (divergences.count > 0) divergences_.add(divergences.mean());
    return divergences.mean();
  }

  double tolerance() const override {
    if (reading_.is_chosen_from)
      return std::clamp(bars::chosen_token_divergence * entropies_.mean(), bars::least_chosen_divergence,
                        bars::most_chosen_divergence);
    const double wanted =
        reading_.kind == OutputKind::tokens
            ? std::max(bars::token_divergence * entropies_.mean(), bars::least_token_divergence)
            : bars::class_divergence * std::log(classes_);
    return std::min(wanted, bars::most_divergence);
  }

  std::vector<Measure> measures() const override {
    if (divergences_.count == 0) return {};
    const bool by_token = reading_.kind == OutputKind::tokens;
    return {{Quantity::divergence, divergences_.mean(), tolerance(), divergences_.interval()},
            {Quantity::agreement, agreement_.value(),
             agreement_.least_likely(by_token ? bars::token_agreement : bars::class_agreement)},
            {Quantity::worst_divergence, divergences_.most,
             by_token ? bars::worst_token_divergence : bars::worst_class_divergence}};
  }

 private:
  RowFigures compare(std::span<float> theirs, std::span<float> ours) const {
    if (reading_.scores == Reading::Scores::independent) return compare_independent(theirs, ours);
    for (std::size_t c = 0; reading_.scores == Reading::Scores::probabilities && c < theirs.size(); ++c) {
      theirs[c] = std::log(theirs[c]);
      ours[c] = std::log(ours[c]);
    }
    for (std::size_t c = 0; temperature_ != 1 && c < theirs.size(); ++c) {
      theirs[c] /= temperature_;
      ours[c] /= temperature_;
    }
    return compare_logits(theirs, ours);
  }

  std::size_t index_;
  Reading reading_;
  float temperature_;
  double classes_ = 2;
  /// By sample, and the other two by row.
  Tally divergences_;
  Tally entropies_;
  Share agreement_;
};

}  // namespace

std::unique_ptr<Judge> judge_scores(std::size_t index, const Reading& reading, float temperature) {
  return std::make_unique<ScoreJudge>(index, reading, temperature);
}

}  // namespace bitgauge::evaluation
