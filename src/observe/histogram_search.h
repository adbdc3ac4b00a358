#pragma once

#include <span>

#include "core/range_formulas.h"

namespace bitgauge::observe {

/// PyTorch's greedy search: trims the tails of a linear histogram over `range` for as long as that lowers the
/// squared error of quantizing it to `levels` levels. A range that was never observed comes back as it is.
/// It always trims something, unless it `may_keep_all` and that has less error.
formulas::Interval search_histogram(std::span<const double> counts, formulas::Interval range, double levels,
                                    bool may_keep_all = false);

}  // namespace bitgauge::observe
