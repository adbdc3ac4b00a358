// What TensorRT's manual and its parser ask of a quantized model, beyond what ONNX does.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "ir/model.h"

namespace bitgauge::targets::tensorrt {

/// Those that INT4 weights can have.
inline constexpr std::array block_lengths{64, 128};

/// Throws if a node breaks a rule, whether it came with the model or not.
void check_rules(const ir::Model& model);

/// For a model that is to get FP8.
void refuse_trained_integers(const ir::Model& model);

/// Warns of operators that are not ONNX's own. Whether TensorRT has a plugin for them is not known here.
void note_plugins(const ir::Model& model, std::vector<std::string>& warnings);

}  // namespace bitgauge::targets::tensorrt
