#pragma once

#include "ir/model.h"

namespace bitgauge::passes {

/// Inlines local functions, and brings the model to an operator set that has per-channel Q/DQ nodes and
/// integer kernels. Returns whether the operator set changed. `prepare` begins with it.
bool convert(ir::Model& model);

/// Brings a model to the one form that planning understands, without changing what it computes:
/// - converted, tidy, every node named, and element types inferred;
/// - every weight a constant, which its readers share;
/// - BatchNormalization and constant scales and shifts folded into the Conv or Gemm before them;
/// - float16 layers widened to float32;
/// - 8-bit Q/DQ nodes taken out, and their parameters remembered for a target to put back. This step alone
///   changes results: activations are not rounded until then.
void prepare(ir::Model& model);

}  // namespace bitgauge::passes
