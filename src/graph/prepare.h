#pragma once

#include "graph/model.h"

namespace bitgauge::graph {

/// Brings a model to the one form that planning understands, without changing what it computes:
/// - operator set 13 or later, local functions inlined, nodes sorted and named, types inferred;
/// - every weight an initializer that is not also an input;
/// - BatchNormalization and constant scales and shifts folded into the Conv or Gemm before them;
/// - float16 layers widened to float32;
/// - 8-bit Q/DQ nodes taken out, and their parameters remembered for `write_qdq` to put back. This step alone
///   changes results: activations are not rounded until then.
void prepare(Model& model);

}  // namespace bitgauge::graph
