#pragma once

#include <onnxruntime_cxx_api.h>

namespace bitgauge::operators {

/// Lets sessions with these options run our operators. Their work is cut up for `threads`, or with 0 for as
/// many as the process has cores. `Ort::InitApi` must have been called.
void register_operators(OrtSessionOptions* options, int threads);

}  // namespace bitgauge::operators
