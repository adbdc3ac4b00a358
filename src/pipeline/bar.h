// What `quantize` holds a model to, and what it says if that cannot be kept.
#pragma once

#include "bitgauge/error.h"
#include "bitgauge/quantize.h"
#include "evaluate/check.h"

namespace bitgauge::pipeline {

inline bool has_limit(const Budget& budget) { return budget.min_sqnr || budget.max_drop; }
/// Whether the model is run on the samples, if there are any.
inline bool checks(const QuantizeOptions& options) { return options.verify > 0 || has_limit(options.budget); }
/// Whether a model that fails is mended, and never written as it is.
inline bool mends(const QuantizeOptions& options) {
  return has_limit(options.budget) ||
         (options.mode == Mode::automatic && options.recipe.empty() && options.verify > 0);
}

evaluation::Effort effort_for(const QuantizeOptions& options, const data::Dataset& dataset);

struct NoModelPasses : Error {
  using Error::Error;
};

/// For the `comparison` of the most exact model that was tried. Without a budget, it throws NoModelPasses.
[[noreturn]] void give_up(const Comparison& comparison, const Budget& budget);

BudgetSummary summarise_budget(const Comparison& comparison, const std::optional<SearchSummary>& search,
                               const Budget& budget);

}  // namespace bitgauge::pipeline
