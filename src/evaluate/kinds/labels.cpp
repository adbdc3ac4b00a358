#include <algorithm>
#include <compare>

#include "evaluate/bars.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/tally.h"

namespace bitgauge::evaluation {
namespace {

/// Fewer labels than these have no background.
constexpr std::size_t smallest_map = 64;

/// The label that over half of a map has. Agreement on it would hide all else.
std::optional<float> background_of(std::span<const float> labels) {
  if (labels.size() < smallest_map) return std::nullopt;
  std::vector<float> sorted(labels.begin(), labels.end());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle, [](float a, float b) { return std::strong_order(a, b) < 0; });
  return 2 * std::ranges::count(labels, *middle) > std::ssize(labels) ? std::optional(*middle) : std::nullopt;
}

class LabelJudge final : public Judge {
 public:
  LabelJudge(std::size_t index, bool is_unordered) : index_(index), is_unordered_(is_unordered) {}

  double add(const Pair& pair) override {
    const Sample& expected = *pair.expected[index_];
    const Rows rows(expected.shape, is_unordered_ ? expected.shape.size() - 1 : -1);
    const std::optional<float> background = background_of(expected.values);
    Share equal;
    rows.for_each(expected, [&](std::int64_t first) {
      const std::span ours = pair.actual[index_]->values.subspan(first, rows.length);
      for (const float label : expected.values.subspan(first, rows.length)) {
        const bool is_found = std::ranges::count(ours, label) > 0;
        if (!is_found || label != background) equal.add(is_found);
      }
    });
    misses_.add(1 - equal.value());
    return 1 - equal.value();
  }

  double tolerance() const override { return 1 - bars::label_agreement; }

  std::vector<Measure> measures() const override {
    if (misses_.count == 0) return {};
    Measure agreement{Quantity::agreement, 1 - misses_.mean(), bars::label_agreement};
    // With one label for each sample, and none wrong so far, the spread alone would claim too much.
    if (const auto interval = misses_.interval())
      agreement.interval = {std::max(1 - interval->high - 1 / misses_.count, 0.0), 1 - interval->low};
    return {agreement};
  }

  std::optional<double> working_bar(Quantity) const override { return bars::working::label_agreement; }

 private:
  std::size_t index_;
  bool is_unordered_;
  Tally misses_;
};

}  // namespace

std::unique_ptr<Judge> judge_labels(std::size_t index, const Reading& reading) {
  return std::make_unique<LabelJudge>(index, reading.is_unordered);
}

}  // namespace bitgauge::evaluation
