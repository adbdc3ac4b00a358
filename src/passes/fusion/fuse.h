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

/// The same for attention without a cache, normalisations and GELU. The model is tidy, and may be quantized.
/// Only a token that its mask lets see no other gets other values. Residual sums stay apart, since ONNX
/// Runtime 1.32 takes three times as long for a SkipLayerNormalization of many tokens.
Fusions fuse_encoder(ir::Model& model);

}  // namespace bitgauge::passes
