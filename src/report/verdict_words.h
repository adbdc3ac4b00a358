// A verdict in plain words. No text here has been made printable yet.
#pragma once

#include <string>

#include "bitgauge/summary.h"
#include "core/names.h"

namespace bitgauge {

template <>
inline constexpr auto names_of<SearchSummary::Change::Kind> =
    std::to_array<std::string_view>({"range", "compensated", "dynamic", "weights", "float"});

namespace report {

/// "2.61× faster", or else the inverse with the other word.
std::string ratio_text(double ratio, std::string_view better, std::string_view worse);

/// "divergence 0.0041 (at most 0.015)".
std::string measure_text(const Measure& measure);

/// "divergence 0.061, perplexity 21.3 → 22.6, agreement 87.1%". `divergence` may have a bar.
std::string tokens_text(const TokenFigures& figures, const Measure& divergence);

/// The first measure that misses its bar, as a clause. Empty if there is none.
std::string failure_text(const Comparison& comparison);

/// How much smaller, how much faster, and what it cost. `comparison` may be null.
std::string headline(const FileSummary& before, const FileSummary& after, const Comparison* comparison,
                     const Verdict& verdict);

}  // namespace report
}  // namespace bitgauge
