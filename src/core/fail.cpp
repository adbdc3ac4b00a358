#include "core/fail.h"

#include <fmt/ranges.h>

namespace bitgauge {

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string printable(std::string_view text) {
  // Undo the two escapes that only a quoted string needs, so that escaping twice changes nothing.
  const std::string escaped = quote(text);
  std::string result;
  for (std::size_t i = 1; i + 1 < escaped.size(); ++i) {
    if (escaped[i] == '\\' && (escaped[i + 1] == '"' || escaped[i + 1] == '\\')) ++i;
    result += escaped[i];
  }
  return result;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

}  // namespace bitgauge
