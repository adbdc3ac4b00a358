#pragma once

#include "evaluate/kinds/reading.h"

namespace bitgauge::evaluation {

/// If the output at `index` holds boxes: where they and their scores are. Outputs that `is_taken` play no
/// part.
std::optional<BoxLayout> find_boxes(std::span<const Glimpse> outputs, std::size_t index,
                                    const std::vector<bool>& is_taken);

}  // namespace bitgauge::evaluation
