// Which Python a worker starts, and what it runs.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bitgauge::data::hub {

/// The Python of later workers, unless BITGAUGE_PYTHON names one. Without either, it is `python3` on PATH.
void set_python(const std::string& path);

/// The name and text of each Python file of this folder, worker.py first.
using Modules = std::vector<std::pair<std::string_view, std::string_view>>;
Modules embedded_modules();

}  // namespace bitgauge::data::hub
