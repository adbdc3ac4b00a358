#include <algorithm>

#include "evaluate/bars.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/tally.h"

namespace bitgauge::evaluation {
namespace {

/// Of one sample, only so many of the best candidates count, which bounds the time of matching them.
constexpr std::size_t most_boxes = 1000;
/// Even where none is confident, the distance follows so many of the best.
constexpr std::size_t fewest_followed = 8;

std::vector<Box> best_first(std::vector<Box> boxes) {
  std::ranges::stable_sort(boxes, std::greater(), &Box::score);
  boxes.resize(std::min(boxes.size(), 2 * most_boxes));
  return boxes;
}

/// Looks for each confident box among `others`, of which each can stand for only one.
void match(std::span<const Box> boxes, std::span<const Box> others, Share& found) {
  std::vector<bool> is_used(others.size());
  for (const Box& box : boxes.first(std::min(boxes.size(), most_boxes))) {
    if (box.score < bars::confident_score) break;
    std::optional<std::size_t> best;
    float overlap = bars::least_overlap;
    for (std::size_t at = 0; at < others.size() && others[at].score >= box.score - bars::most_score_loss;
         ++at) {
      if (is_used[at] || others[at].label != box.label || box.overlap(others[at]) < overlap) continue;
      best = at;
      overlap = box.overlap(others[at]);
    }
    if (best) is_used[*best] = true;
    found.add(best.has_value());
  }
}

/// How far a box is from the one most like it, in units of what it may lose.
double distance_to_nearest(const Box& box, std::span<const Box> others) {
  const auto square = [](double value) { return value * value; };
  constexpr double lost = 2;
  double nearest = std::min(square(box.score / bars::most_score_loss), lost);
  for (const Box& other : others) {
    if (other.label != box.label) continue;
    nearest = std::min(nearest, square((box.score - other.score) / bars::most_score_loss) +
                                    square((1 - box.overlap(other)) / (1 - bars::least_overlap)));
  }
  return nearest;
}

class DetectionJudge final : public Judge {
 public:
  explicit DetectionJudge(const BoxLayout& layout) : layout_(layout) {}

  double add(const Pair& pair) override {
    const std::vector<Box> theirs = best_first(layout_.decode(pair.expected));
    const std::vector<Box> ours = best_first(layout_.decode(pair.actual));
    match(theirs, ours, found_);
    match(ours, theirs, genuine_);
    Tally distances;
    for (std::size_t at = 0; at < std::min(theirs.size(), most_boxes); ++at) {
      if (at >= fewest_followed && theirs[at].score < bars::confident_score) break;
      distances.add(distance_to_nearest(theirs[at], ours));
    }
    return distances.mean();
  }

  /// With errors of this power, a few in a hundred are large enough to lose a box.
  double tolerance() const override { return 0.15; }

  std::vector<Measure> measures() const override {
    if (found_.count == 0) return {};
    return {{Quantity::boxes_found, found_.value(), bars::boxes_found, found_.interval()},
            {Quantity::boxes_genuine, genuine_.value(), genuine_.least_likely(bars::boxes_genuine)}};
  }

  std::optional<double> working_bar(Quantity) const override { return 1 - bars::working::most_lost; }

 private:
  BoxLayout layout_;
  Share found_;
  Share genuine_;
};

}  // namespace

std::unique_ptr<Judge> judge_detections(const BoxLayout& layout) {
  return std::make_unique<DetectionJudge>(layout);
}

}  // namespace bitgauge::evaluation
