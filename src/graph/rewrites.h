// The steps of `prepare`. Each expects sorted nodes and leaves removed ones for `tidy`.
#pragma once

#include "graph/editor.h"

namespace bitgauge::graph {

/// Constant nodes, and cheap operators on constants alone, become initializers.
void fold_constants(Editor& editor);
/// A model whose layers are float16 computes in float32, between Casts at its inputs and outputs. CPUs run it
/// so anyway, and a float16 scale would overflow or lose its digits.
void widen_half(Editor& editor);
/// Q/DQ nodes give way to the `learned_` tables of the Document.
void lift_qdq(Editor& editor);
/// Gemm loses `alpha` and `beta`. Conv and Gemm take in the per-channel scales and shifts after them.
void fold_affine(Editor& editor);

}  // namespace bitgauge::graph
