// The steps of `fuse.h`, one file each. Each looks at one node, and returns whether it rewrote the
// nodes that end there. It may leave the model untidy.
#pragma once

#include "passes/fusion/editor.h"

namespace bitgauge::passes::fusion {

/// Takes lengths from the model's inputs instead of from its layers, works out small constants, and bypasses
/// nodes that change nothing.
bool simplify(Editor& editor, ir::Node& node);
/// (Simplified)LayerNormalization.
bool fuse_normalisation(Editor& editor, ir::Node& node);
/// A normalisation takes in the sum before it.
bool fuse_residual(Editor& editor, ir::Node& node);
/// Gelu and FastGelu.
bool fuse_gelu(Editor& editor, ir::Node& node);
/// RotaryEmbedding.
bool fuse_rotary(Editor& editor, ir::Node& node);
/// GroupQueryAttention.
bool fuse_attention(Editor& editor, ir::Node& node);
/// MultiHeadAttention.
bool fuse_encoder_attention(Editor& editor, ir::Node& node);

/// Keeps one of the nodes that compute the same, and one of the small constants that are equal. The model is
/// tidy.
void merge_duplicates(ir::Model& model);

}  // namespace bitgauge::passes::fusion
