#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "bitgauge/verdict.h"
#include "evaluate/bars.h"

namespace bitgauge::evaluation {

/// The divergence of a decoder's single steps. One token takes other kernels than many do, and a fault in
/// those would vanish among the rows of a long prompt. So it has a bar of its own, unless the steps are most
/// of the rows.
inline std::optional<Measure> step_measure(const Comparison& comparison) {
  if (!comparison.steps || !comparison.prompt || comparison.outputs.empty()) return std::nullopt;
  Measure measure{Quantity::divergence, comparison.steps->divergence};
  const std::vector<Measure>& whole = comparison.outputs.front().measures;
  const auto found = std::ranges::find(whole, Quantity::divergence, &Measure::quantity);
  const std::int64_t tokens = comparison.steps->tokens;
  const std::optional<double> usual = found != whole.end() ? found->bar : std::nullopt;
  if (usual && tokens <= comparison.prompt->tokens)
    measure.bar = *usual * (1 + bars::step_allowance / std::sqrt(static_cast<double>(tokens)));
  return measure;
}

}  // namespace bitgauge::evaluation
