#pragma once

#include "bitgauge/summary.h"
#include "ir/model.h"

namespace bitgauge::passes {

/// Puts ONNX Runtime's own operators in place of spelled-out attention, rotary embeddings and normalisations,
/// and computes the lengths that are still needed once in a run. The model is prepared, and stays so. It
/// keeps its inputs and outputs, and its layers keep their names and weights.
///
/// It takes for granted that masks hide later tokens, that the two halves of a head turn by the same angles,
/// and that axes of one name are equally long. `pipeline::fuse_checked` tests the result.
Fusions fuse_decoder(ir::Model& model);

}  // namespace bitgauge::passes
