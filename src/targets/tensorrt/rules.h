// What TensorRT's manual asks of Q/DQ nodes, beyond what ONNX does.
#pragma once

#include <string>
#include <vector>

#include "targets/layout.h"

namespace bitgauge::targets::tensorrt {

/// Gives every activation the zero point 0. One that was trained with another keeps its levels if int8 has
/// room for them about 0, and otherwise gets coarser ones, of which it warns.
void centre_activations(Layout& layout, std::vector<std::string>& warnings);

/// For a model that has been written. It centres the weights likewise, leaves nothing between integers and
/// their DQ node, and lets each residual sum fuse with the layer before it.
void follow_rules(ir::Model& model, std::vector<std::string>& warnings);

/// Each node that TensorRT would still refuse, with the rule. Only those that came with the model can be
/// such.
std::vector<std::string> broken_rules(const ir::Model& model);

}  // namespace bitgauge::targets::tensorrt
