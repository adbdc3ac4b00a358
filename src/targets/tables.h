#pragma once

#include <span>

#include "targets/step.h"

namespace bitgauge::targets {

/// Sets `table` in each step whose filters are the rows of a table that a lookup among `steps` reads.
/// Exporters often store a transposed copy for such a layer.
void tie_tables(std::span<Step* const> steps);

/// The constant that a step's integers are made from, and its filters.
struct StoredWeight {
  const ir::Value* value;
  formats::FilterLayout layout;
};

/// For a lookup, or a step with one weight. That of a tied layer is its table.
StoredWeight stored_weight(const Step& step);

}  // namespace bitgauge::targets
