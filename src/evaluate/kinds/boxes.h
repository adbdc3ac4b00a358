// Reading boxes out of a detector's outputs.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "evaluate/sample.h"

namespace bitgauge::evaluation {

/// An output as a row of fields for each candidate.
struct Table {
  Table(const Sample& sample, std::int64_t fields, bool fields_first)
      : values(sample.values),
        fields(fields),
        rows(fields > 0 ? std::ssize(values) / fields : 0),
        fields_first(fields_first) {}

  float at(std::int64_t row, std::int64_t field) const {
    return values[fields_first ? field * rows + row : row * fields + field];
  }

  std::span<const float> values;
  std::int64_t fields;
  std::int64_t rows;
  bool fields_first;
};

struct Box {
  /// Intersection over union.
  float overlap(const Box& other) const;

  /// The low ends of both axes, and then the high ends.
  std::array<float, 4> corners;
  float score;
  std::int64_t label;
};

struct BoxLayout {
  enum class Squash : std::uint8_t { none, softmax, sigmoid };

  /// Every candidate with the class that it scores highest. `outputs` is one sample of each.
  std::vector<Box> decode(std::span<const Sample* const> outputs) const;

  /// Positions among the model's outputs. The first two may be the same.
  std::size_t boxes = 0;
  std::size_t scores = 0;
  std::optional<std::size_t> labels;

  bool fields_first = false;
  std::int64_t box_fields = 4;
  std::int64_t first_coordinate = 0;
  /// If not, a box is its centre, width and height.
  bool has_corners = true;
  std::optional<std::int64_t> label_field;

  std::int64_t score_fields = 1;
  std::int64_t first_score = 0;
  std::int64_t score_count = 1;
  Squash squash = Squash::none;
  /// The field whose score means "nothing", and the one that all scores are multiplied by.
  std::optional<std::int64_t> background;
  std::optional<std::int64_t> objectness;
};

}  // namespace bitgauge::evaluation
