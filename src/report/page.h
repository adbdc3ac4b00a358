// What the summaries for people share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitgauge/summary.h"
#include "core/fail.h"

namespace bitgauge::report {

inline constexpr std::int64_t screen_lines = 25;

/// Lines with a label in the margin. All pass through `printable`, since names come from users' files.
class Page {
 public:
  template <class... Arguments>
  void line(std::string_view label, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format("{:<13}{}\n", label,
                         printable(fmt::format(format, std::forward<Arguments>(arguments)...)));
  }

  void append(const Page& other) { text_ += other.text_; }
  std::int64_t lines() const { return std::ranges::count(text_, '\n'); }

  /// Warnings for which the screen has no room are counted in its last line.
  std::string finish(const std::vector<std::string>& warnings) {
    if (!warnings.empty()) text_ += '\n';
    for (std::size_t shown = 0; const std::string& warning : warnings) {
      const std::size_t left = warnings.size() - shown++;
      if (lines() == screen_lines - 1 && left > 1)
        return text_ + fmt::format("warning: and {} more, which --json lists\n", left);
      text_ += fmt::format("warning: {}\n", printable(warning));
    }
    return text_;
  }

 private:
  std::string text_;
};

inline std::string time_text(Milliseconds time) {
  return fmt::format("{:.{}f} ms", time.count(), time.count() < 1 ? 3 : time.count() < 10 ? 2 : 1);
}

}  // namespace bitgauge::report
