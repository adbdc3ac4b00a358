// Putting our own operators into a quantized model.
#pragma once

#include <filesystem>
#include <span>

#include "bitgauge/summary.h"
#include "ir/model.h"

namespace bitgauge::engine {

/// Replaces layers, attention and normalisations of the main graph, each with the elementwise nodes after it.
/// The model keeps its inputs and outputs. One that has no 8-bit layer, or has weights in blocks, is left as
/// it is. `name` is what errors call it.
Injected inject(ir::Model& model, const std::string& name);

/// The same for the files of a model. Those that change are saved in `folder`, and their paths replaced.
Injected inject_files(std::span<std::filesystem::path> files, const std::filesystem::path& folder);

/// For a message about a model that was left as it is.
inline constexpr const char* what_is_replaced =
    "bitgauge's operators serve 8-bit layers outside any If or Loop, in a model without weights in blocks";

}  // namespace bitgauge::engine
