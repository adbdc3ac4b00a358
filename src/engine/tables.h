// Functions from bytes to bytes, whatever nodes spell them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"

namespace bitgauge::engine {

/// The longest run of nodes, in order, that makes other bytes of each of these by itself, and whose other
/// results nothing else reads. The last is a Q node. Empty if there is none, or if arithmetic is as quick.
std::vector<ir::Node*> find_function(const ir::Value& bytes, int rank);

/// What ONNX Runtime makes of the bytes 0 to 255 with those nodes of `model`, which errors call `name`.
std::vector<std::uint8_t> tabulate(const ir::Model& model, const ir::Value& bytes,
                                   const std::vector<ir::Node*>& function, const std::string& name);

}  // namespace bitgauge::engine
