// Detectors give boxes and scores in two outputs, as DETR does, or side by side in one, as YOLO does; and
// either for every candidate or only for those that are left after suppression.
#include "evaluate/kinds/box_finder.h"

#include <algorithm>
#include <cmath>

#include "evaluate/tally.h"

namespace bitgauge::evaluation {
namespace {

/// The share of the candidates that must be as a layout says. A few may be filling.
constexpr double nearly_all = 0.99;
/// After suppression: four coordinates, a score, a class, and the image's place in the batch.
constexpr std::int64_t most_final_fields = 7;
/// Scores of classes that are seldom below this take it as given that there is an object.
constexpr float conditional_score = 0.1F;

/// All the candidates of one output.
struct Candidates {
  /// 1 if there are none.
  double share_with(const auto& test) const {
    Share share;
    for (const Sample* sample : output.samples) {
      const Table table(*sample, fields, fields_first);
      for (std::int64_t row = 0; row < table.rows; ++row)
        share.add(test([&](std::int64_t field) { return table.at(row, field); }));
    }
    return share.value();
  }
  bool holds_shares(std::int64_t field) const {
    return share_with([&](const auto& at) { return !(at(field) < 0 || at(field) > 1); }) == 1;
  }
  bool holds_integers(std::int64_t field) const {
    return share_with([&](const auto& at) { return at(field) == std::rint(at(field)); }) == 1;
  }
  /// The share whose highest field from `first` to `end` passes `test(field, value)`.
  double share_with_best(std::int64_t first, std::int64_t end, const auto& test) const {
    return share_with([&](const auto& at) {
      std::int64_t best = first;
      for (std::int64_t field = first; field < end; ++field) best = at(field) > at(best) ? field : best;
      return test(best, at(best));
    });
  }

  const Glimpse& output;
  std::int64_t fields;
  bool fields_first = false;
};

bool read_coordinates(const Candidates& boxes, BoxLayout& layout) {
  const std::int64_t x = layout.first_coordinate;
  layout.has_corners = boxes.share_with([&](const auto& at) {
    return at(x + 2) >= at(x) && at(x + 3) >= at(x + 1);
  }) >= nearly_all;
  return layout.has_corners ||
         boxes.share_with([&](const auto& at) { return at(x + 2) >= 0 && at(x + 3) >= 0; }) >= nearly_all;
}

bool read_own_scores(const Candidates& scores, BoxLayout& layout) {
  const std::int64_t count = layout.score_fields = layout.score_count = scores.fields;
  bool are_shares = true;
  for (std::int64_t field = 0; field < count && are_shares; ++field) are_shares = scores.holds_shares(field);
  if (!are_shares) {
    const bool are_low =
        scores.share_with_best(0, count, [](std::int64_t, float best) { return best < 0; }) > 0.5;
    layout.squash = are_low || count == 1 ? BoxLayout::Squash::sigmoid : BoxLayout::Squash::softmax;
  }
  for (const std::int64_t field : {std::int64_t{0}, count - 1}) {
    const auto wins = [&](std::int64_t best, float score) {
      return best == field && (!are_shares || score > 0.5F);
    };
    if (count > 1 && layout.squash != BoxLayout::Squash::sigmoid &&
        scores.share_with_best(0, count, wins) > 0.5)
      layout.background = field;
  }
  return count > 0;
}

/// For the rows that are left after suppression, whose class is a number.
bool read_final_fields(const Candidates& rows, BoxLayout& layout) {
  if (rows.fields < 6 || rows.fields > most_final_fields) return false;
  const std::int64_t first = rows.fields - 6;
  if (first == 1 && !rows.holds_integers(0)) return false;
  struct Order {
    std::int64_t coordinates, score, label;
  };
  for (const auto [coordinates, score, label] : {Order{0, 4, 5}, Order{0, 5, 4}, Order{2, 1, 0}}) {
    if (!rows.holds_integers(first + label) || !rows.holds_shares(first + score)) continue;
    layout.first_coordinate = first + coordinates;
    layout.first_score = first + score;
    layout.label_field = first + label;
    return true;
  }
  return false;
}

bool read_joined_scores(const Candidates& rows, BoxLayout& layout) {
  layout.score_fields = rows.fields;
  if (read_final_fields(rows, layout)) return true;
  std::int64_t end = layout.first_score = 4;
  while (end < rows.fields && rows.holds_shares(end)) ++end;
  if (end > 5 &&
      rows.share_with_best(5, end, [](std::int64_t, float best) { return best > conditional_score; }) > 0.5 &&
      rows.share_with([](const auto& at) { return at(4) < conditional_score; }) > 0.5)
    layout.objectness = layout.first_score++;
  layout.score_count = end - layout.first_score;
  return layout.score_count > 0;
}

}  // namespace

std::optional<BoxLayout> find_boxes(std::span<const Glimpse> outputs, std::size_t index,
                                    const std::vector<bool>& is_taken) {
  const auto is_free = [&](std::size_t other) {
    return !is_taken[other] &&
           outputs[other].given.value_or(OutputKind::detections) == OutputKind::detections;
  };
  const Glimpse& output = outputs[index];
  const Dims& shape = output.samples[0]->shape;
  const int last = shape.size() - 1;
  const bool is_likely = output.given || output.is_called({"box", "dets", "detections"}) ||
                         (last == 2 && output.hint.ending == Hint::Ending::sigmoid && shape[last] == 4) ||
                         (output.hint.ending == Hint::Ending::join &&
                          (last == 2 || shape[std::max(last, 0)] <= most_final_fields));
  if (!is_free(index) || !output.is_float || !is_likely || last < 1 || last > 2) return std::nullopt;

  BoxLayout layout{.boxes = index, .scores = index};
  layout.fields_first = last == 2 && shape[1] > 4 && shape[1] < shape[2] && shape[2] > most_final_fields &&
                        !output.hint.channels_last;
  layout.box_fields = shape[layout.fields_first ? 1 : last];
  const Candidates rows{output, layout.box_fields, layout.fields_first};
  // Another output with as many candidates, and the number of fields that it has for each.
  const auto partner = [&](bool is_float) -> std::optional<std::pair<std::size_t, std::int64_t>> {
    for (std::size_t other = 0; other < outputs.size() && !layout.fields_first; ++other) {
      const Dims& theirs = outputs[other].samples[0]->shape;
      if (other != index && is_free(other) && outputs[other].is_float == is_float && theirs.size() >= last &&
          theirs.size() <= last + (is_float ? 1 : 0) &&
          std::equal(shape.begin(), shape.begin() + last, theirs.begin()))
        return std::pair(other, theirs.size() > last ? theirs[last] : 1);
    }
    return std::nullopt;
  };
  if (const auto labels = partner(false)) layout.labels = labels->first;
  if (layout.box_fields == 4) {
    const auto scores = partner(true);
    if (!scores || !read_own_scores({outputs[scores->first], scores->second}, layout)) return std::nullopt;
    layout.scores = scores->first;
  } else if (layout.box_fields < 4 || !read_joined_scores(rows, layout)) {
    return std::nullopt;
  }
  // One row of scores for each sample has that shape too.
  if (last == 1 && layout.box_fields > 4 && !layout.label_field && !output.given &&
      !output.is_called({"box", "dets"}))
    return std::nullopt;
  return read_coordinates(rows, layout) ? std::optional(layout) : std::nullopt;
}

}  // namespace bitgauge::evaluation
