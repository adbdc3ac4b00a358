#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "evaluate/bars.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/tally.h"
#include "kernels/logits.h"

namespace bitgauge::evaluation {
namespace {

using kernels::LogitFigures;

/// In nats. It keeps a perplexity finite where the next token was given no chance at all.
constexpr double most_surprise = 100;

bool agree(const LogitFigures& row) { return row.theirs.best == row.ours.best; }

/// Each is a choice between two classes. Their divergences add up.
std::optional<LogitFigures> compare_independent(std::span<const float> theirs, std::span<const float> ours) {
  const auto logits = [](float yes) {
    constexpr float resolution = 1e-6F;
    return std::array{std::log(std::max(1 - yes, resolution)), std::log(std::max(yes, resolution))};
  };
  LogitFigures row;
  for (std::size_t c = 0; c < theirs.size(); ++c) {
    const std::optional<LogitFigures> one = kernels::compare_logits(logits(theirs[c]), logits(ours[c]));
    if (!one) return std::nullopt;
    row = {one->theirs, one->ours, row.divergence + one->divergence, row.entropy + one->entropy};
  }
  // Among many classes one is always on the edge, so there only the first counts.
  if (theirs.size() > 1) {
    row.theirs.best = std::ranges::max_element(theirs) - theirs.begin();
    row.ours.best = std::ranges::max_element(ours) - ours.begin();
  }
  return row;
}

/// Of the tokens that a decoder read in one way.
class TokenTally {
 public:
  void add(const LogitFigures& row, std::span<const float> theirs, std::span<const float> ours,
           std::int64_t next) {
    divergences_.add(row.divergence);
    agreement_.add(agree(row));
    if (next < 0 || next >= std::ssize(theirs)) return;
    const auto bounded = [](double surprise) { return surprise < most_surprise ? surprise : most_surprise; };
    their_surprises_.add(bounded(row.theirs.offset - theirs[next]));
    our_surprises_.add(bounded(row.ours.offset - ours[next]));
  }

  std::optional<TokenFigures> figures() const {
    if (divergences_.count == 0) return std::nullopt;
    const auto perplexity = [](const Tally& each) { return each.count > 0 ? std::exp(each.mean()) : NAN; };
    return TokenFigures{static_cast<std::int64_t>(divergences_.count), divergences_.mean(),
                        agreement_.value(), perplexity(their_surprises_), perplexity(our_surprises_)};
  }

 private:
  Tally divergences_;
  Share agreement_;
  Tally their_surprises_;
  Tally our_surprises_;
};

class ScoreJudge final : public Judge {
 public:
  ScoreJudge(std::size_t index, const Reading& reading, float temperature)
      : index_(index), reading_(reading), temperature_(temperature) {}

  double add(const Pair& pair) override {
    const Sample& expected = *pair.expected[index_];
    if (reading_.axis >= expected.shape.size()) return 0;
    const Rows rows(expected.shape, reading_.axis);
    if (rows.length == 0) return 0;
    const auto length = static_cast<double>(rows.length);
    classes_ = std::max(classes_, length);
    const bool are_independent = reading_.scores == Reading::Scores::independent;
    const double greatest_entropy = are_independent ? length * std::numbers::ln2 : std::log(length);
    const data::Transcript* const transcript =
        rows.stride == 1 && !are_independent ? pair.transcript : nullptr;
    Tally divergences;
    std::array<std::vector<float>, 2> copies;
    rows.for_each(expected, [&](std::int64_t first) {
      const std::span theirs = row_at(expected, rows, first, copies[0]);
      const std::span ours = row_at(*pair.actual[index_], rows, first, copies[1]);
      const std::optional<LogitFigures> row = are_independent
                                                  ? compare_independent(theirs, ours)
                                                  : kernels::compare_logits(theirs, ours, 1 / temperature_);
      if (!row) return;
      divergences.add(row->divergence);
      entropies_.add(row->entropy);
      certainties_.add(greatest_entropy - row->entropy);
      agreement_.add(agree(*row));
      if (transcript == nullptr) return;
      const std::int64_t token =
          std::ssize(transcript->next) - (std::ssize(expected.values) - first) / rows.length;
      if (token >= 0)
        (token < transcript->prompt_rows ? prompt_ : steps_).add(*row, theirs, ours, transcript->next[token]);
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

  std::optional<double> working_bar(Quantity quantity) const override {
    if (quantity != Quantity::divergence) return std::nullopt;
    return std::clamp(bars::working::share_of_ignorance * certainties_.mean(), tolerance(),
                      bars::working::most_divergence);
  }

  void report(Comparison& comparison) const override {
    comparison.prompt = prompt_.figures();
    comparison.steps = steps_.figures();
  }

 private:
  /// With probabilities that add up to 1 as logits. It is in `copy` unless the sample has it so.
  std::span<const float> row_at(const Sample& sample, const Rows& rows, std::int64_t first,
                                std::vector<float>& copy) const {
    const bool takes_logarithm = reading_.scores == Reading::Scores::probabilities;
    if (rows.stride == 1 && !takes_logarithm) return sample.values.subspan(first, rows.length);
    copy.resize(rows.length);
    for (std::int64_t c = 0; c < rows.length; ++c) {
      const float value = sample.values[first + c * rows.stride];
      copy[c] = takes_logarithm ? std::log(value) : value;
    }
    return copy;
  }

  std::size_t index_;
  Reading reading_;
  float temperature_;
  double classes_ = 2;
  /// By sample, and the others by row.
  Tally divergences_;
  Tally entropies_;
  /// The divergence from float of calling all classes equally likely.
  Tally certainties_;
  Share agreement_;
  TokenTally prompt_;
  TokenTally steps_;
};

}  // namespace

std::unique_ptr<Judge> judge_scores(std::size_t index, const Reading& reading, float temperature) {
  return std::make_unique<ScoreJudge>(index, reading, temperature);
}

}  // namespace bitgauge::evaluation
