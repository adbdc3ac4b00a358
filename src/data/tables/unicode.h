#pragma once

#include <string>
#include <string_view>

namespace bitgauge::data {

bool is_utf8(std::string_view text);

/// The composed form (NFC), in which "é" has one spelling. What is not UTF-8 stays as it is.
std::string composed(const std::string& text);

}  // namespace bitgauge::data
