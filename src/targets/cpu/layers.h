#pragma once

#include <string>
#include <vector>

#include "targets/layout.h"

namespace bitgauge::targets::cpu {

/// Rewrites every step that has a weight or a table. Their activations keep their names. Returns warnings.
std::vector<std::string> write_layers(ir::Model& model, const Layout& layout);

}  // namespace bitgauge::targets::cpu
