// Telling what each output means, from the graph and from the float model's first samples.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/verdict.h"
#include "evaluate/kinds/boxes.h"
#include "evaluate/kinds/hints.h"
#include "evaluate/sample.h"

namespace bitgauge::evaluation {

/// All that is known of one output beforehand.
struct Glimpse {
  /// Whether its name, in lower case and without signs, holds one of these.
  bool is_called(std::initializer_list<std::string_view> words) const;

  std::string name;
  Hint hint;
  std::optional<OutputKind> given;
  bool is_float = true;
  /// At least one.
  std::vector<const Sample*> samples;
};

struct Reading {
  enum class Scores : std::uint8_t {
    logits,
    probabilities,  ///< They add up to 1.
    independent,    ///< Each is the probability of a yes.
  };

  OutputKind kind = OutputKind::signal;
  /// That of the channels, classes or features; -1 for none.
  int axis = -1;
  Scores scores = Scores::logits;
  /// Whether it must be right as plain numbers too: its kind is only a guess, or they are probabilities that
  /// may be tiny and serve to rank.
  bool needs_numbers = false;
  /// For labels: whether their order along the last axis may change.
  bool is_unordered = false;
  /// As in its `Hint`.
  bool is_chosen_from = false;
  /// Set on the one output that stands for all those that hold the same detections.
  std::optional<BoxLayout> boxes;
};

/// Throws ValueError if an output cannot be of the kind that was given.
std::vector<Reading> read_outputs(std::span<const Glimpse> outputs);

}  // namespace bitgauge::evaluation
