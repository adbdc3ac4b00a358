#pragma once

#include "ir/model.h"

namespace bitgauge::targets::cpu {

/// ONNX Runtime's fast kernel for an integer depthwise Conv needs a multiple of 16 channels. This adds
/// channels from the Conv before such a layer to the Convs after it, which give them no weight. The model is
/// tidy.
void pad_depthwise_channels(ir::Model& model);

}  // namespace bitgauge::targets::cpu
