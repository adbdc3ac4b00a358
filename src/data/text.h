#pragma once

#include <string>
#include <string_view>

namespace bitgauge::data {

/// Only ASCII letters change, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

/// The ASCII letters of `text`, in lower case: how names are compared whatever their spelling.
inline std::string letters_of(std::string_view text) {
  std::string result = lower_case(text);
  std::erase_if(result, [](char letter) { return letter < 'a' || letter > 'z'; });
  return result;
}

inline std::string_view trim(std::string_view text, std::string_view blanks = " \t\r\n") {
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace bitgauge::data
