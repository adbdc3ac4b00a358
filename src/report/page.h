// What the summaries for people share.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitgauge/summary.h"
#include "core/fail.h"

namespace bitgauge::report {

/// Lines with a label in the margin. All pass through `printable`, since names come from users' files.
class Page {
 public:
  template <class... Arguments>
  void line(std::string_view label, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format("{:<13}{}\n", label,
                         printable(fmt::format(format, std::forward<Arguments>(arguments)...)));
  }

  std::string finish(const std::vector<std::string>& warnings) {
    if (!warnings.empty()) text_ += '\n';
    for (const std::string& warning : warnings) text_ += fmt::format("warning: {}\n", printable(warning));
    return text_;
  }

 private:
  std::string text_;
};

inline std::string time_text(Milliseconds time) {
  return fmt::format("{:.{}f} ms", time.count(), time.count() < 1 ? 3 : time.count() < 10 ? 2 : 1);
}

}  // namespace bitgauge::report
