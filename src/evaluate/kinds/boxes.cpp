#include "evaluate/kinds/boxes.h"

#include <algorithm>
#include <cmath>

namespace bitgauge::evaluation {
namespace {

/// The best class of one candidate, and its probability.
std::pair<std::int64_t, float> best_class(const BoxLayout& layout, const Table& table, std::int64_t row) {
  const std::int64_t end = layout.first_score + layout.score_count;
  std::int64_t best = -1;
  for (std::int64_t field = layout.first_score; field < end; ++field) {
    if (field != layout.background && (best < 0 || table.at(row, field) > table.at(row, best))) best = field;
  }
  float score = table.at(row, best);
  if (layout.squash == BoxLayout::Squash::sigmoid) score = 1 / (1 + std::exp(-score));
  if (layout.squash == BoxLayout::Squash::softmax) {
    float sum = 0;
    for (std::int64_t field = layout.first_score; field < end; ++field)
      sum += std::exp(table.at(row, field) - score);
    score = 1 / sum;
  }
  return {best, layout.objectness ? score * table.at(row, *layout.objectness) : score};
}

}  // namespace

float Box::overlap(const Box& other) const {
  if (corners == other.corners) return 1;
  float shared = 1;
  float own = 1;
  float theirs = 1;
  for (const int low : {0, 1}) {
    const int high = low + 2;
    shared *= std::max(
        std::min(corners[high], other.corners[high]) - std::max(corners[low], other.corners[low]), 0.0F);
    own *= corners[high] - corners[low];
    theirs *= other.corners[high] - other.corners[low];
  }
  const float ratio = shared / (own + theirs - shared);
  return ratio > 0 ? ratio : 0;
}

std::vector<Box> BoxLayout::decode(std::span<const Sample* const> outputs) const {
  const Table places(*outputs[boxes], box_fields, fields_first);
  const Table table(*outputs[scores], score_fields, fields_first);
  const std::span<const float> classes = labels ? outputs[*labels]->values : std::span<const float>();
  std::vector<Box> found;
  for (std::int64_t row = 0; row < std::min(places.rows, table.rows); ++row) {
    auto [label, score] = best_class(*this, table, row);
    if (label_field) label = std::llround(places.at(row, *label_field));
    if (row < std::ssize(classes)) label = std::llround(classes[row]);
    const auto at = [&](int index) { return places.at(row, first_coordinate + index); };
    const std::array corners =
        has_corners ? std::array{at(0), at(1), at(2), at(3)}
                    : std::array{at(0) - at(2) / 2, at(1) - at(3) / 2, at(0) + at(2) / 2, at(1) + at(3) / 2};
    if (std::isfinite(score)) found.push_back({corners, score, label});
  }
  return found;
}

}  // namespace bitgauge::evaluation
