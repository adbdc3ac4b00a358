#pragma once

#include <span>

#include "targets/step.h"

namespace bitgauge::targets {

/// Sets `table` in each step whose filters are the rows of a table that a lookup among `steps` reads.
/// Exporters often store a transposed copy for such a layer.
void tie_tables(std::span<Step* const> steps);

}  // namespace bitgauge::targets
