// What the attention of decoders and of encoders have in common.
#pragma once

#include "passes/fusion/scores.h"

namespace bitgauge::passes::fusion {

/// Queries, keys and values have a known shape [batch, heads, tokens, size], the last two the same.
struct Heads {
  Scores scores;
  ir::Value* keys;
};

/// If `node` multiplies the Softmax of scores by values.
std::optional<Heads> find_heads(Editor& editor, const ir::Node& node);

/// As [batch, tokens, heads * size], as the layer before gives it and the fused operators take it.
ir::Value* flattened(Editor& editor, ir::Value* value);
/// The way back, which gives `result` from now on.
void split_into_heads(Editor& editor, ir::Value& flat, ir::Value& result, std::int64_t heads,
                      std::int64_t size);

}  // namespace bitgauge::passes::fusion
