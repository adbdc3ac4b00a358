#pragma once

#include <string>

#include "report/findings.h"

namespace bitgauge::report {

/// One page that needs no other file and no network.
std::string to_html(const QuantizeSummary& summary, const Findings& findings);

}  // namespace bitgauge::report
