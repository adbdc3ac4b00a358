#pragma once

#include <string_view>

namespace bitgauge::report {

/// page.html with its style and scripts in place. The build makes it from the files in this folder.
std::string_view embedded_page();

}  // namespace bitgauge::report
