// What lies between the queries and keys and the Softmax of an attention.
#pragma once

#include <optional>
#include <vector>

#include "passes/fusion/editor.h"

namespace bitgauge::passes::fusion {

/// cap * tanh(scale * queries x keys / cap), masked.
struct Scores {
  ir::Value* queries = nullptr;
  /// [batch, heads, size, tokens so far]
  ir::Value* turned_keys = nullptr;
  double scale = 1;
  /// 0 for none, and then there is no tanh.
  double cap = 0;
  /// Masks that are added.
  std::vector<ir::Value*> biases;
  /// Boolean masks: where they are true, a score stays or is hidden.
  std::vector<ir::Value*> shown;
  std::vector<ir::Value*> hidden;
};

/// `value` is the input of a Softmax.
std::optional<Scores> find_scores(ir::Value* value);

/// All masks as one finite bias, or null if there are none.
ir::Value* sum_of_masks(Editor& editor, const Scores& scores);

/// The same as GroupQueryAttention takes it for scores of this shape, which is [batch,
/// heads, new tokens, tokens so far]. Null if they hide no more than it does by itself.
ir::Value* add_bias(Editor& editor, Scores scores, const Lengths& shape);

}  // namespace bitgauge::passes::fusion
