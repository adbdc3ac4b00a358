// Tracing the kernels that ONNX Runtime makes back to a model's nodes. It names most after a node or tensor.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "ir/model.h"

namespace bitgauge::runtime {

/// Puts a number into the name of every node and of its outputs. No old name is kept, so none can pass for a
/// tag. `tag_of` is asked about a node before that is renamed.
void add_tags(ir::Model& model, const std::function<std::size_t(const ir::Node&)>& tag_of);
std::optional<std::size_t> tag_in(std::string_view name);

}  // namespace bitgauge::runtime
