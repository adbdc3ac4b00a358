// From the measures of a comparison to pass or fail.
#pragma once

#include "bitgauge/verdict.h"

namespace bitgauge::evaluation {

Verdict verdict_of(const Comparison& comparison);

/// Which figure of a measure to go by: the good end of its interval, its value, or halfway to the bad end.
enum class Outlook : std::uint8_t { hopeful, plain, cautious };

/// How many times too much noise power the worst measure stands for. At its bar that is 1.
double excess(const Comparison& comparison, Outlook outlook);

}  // namespace bitgauge::evaluation
