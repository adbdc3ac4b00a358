// Summaries for people and for programs. Each ends with a newline.
#pragma once

#include <string>

#include "bitgauge/profile.h"
#include "bitgauge/summary.h"

namespace bitgauge::report {

std::string to_text(const QuantizeSummary& summary);
std::string to_text(const CalibrateSummary& summary);
std::string to_text(const EvaluateSummary& summary);
std::string to_text(const ProfileSummary& summary);
std::string to_text(const InjectSummary& summary);

std::string to_json(const QuantizeSummary& summary);
std::string to_json(const CalibrateSummary& summary);
std::string to_json(const EvaluateSummary& summary);
std::string to_json(const ProfileSummary& summary);
std::string to_json(const InjectSummary& summary);

}  // namespace bitgauge::report
