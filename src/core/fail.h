// Throwing errors, and showing users' text inside them.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "bitgauge/error.h"
#include "bitgauge/tensor.h"

namespace bitgauge {

template <class Exception = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Exception(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// `text` with control characters and invalid UTF-8 escaped, so that a terminal shows it and obeys none of
/// it.
std::string printable(std::string_view text);
/// The same in double quotes: the way a message shows a name or a path.
std::string quote(std::string_view text);
/// "[8, 3, 224, 224]".
std::string to_string(const Dims& dims);

}  // namespace bitgauge
