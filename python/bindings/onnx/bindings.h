#pragma once

#include <fmt/ranges.h>

#include <string>

#include "common/host.h"
#include "core/fail.h"
#include "core/names.h"

namespace bitgauge::python {

void bind_engine(nb::module_& module);
void bind_data_options(nb::module_& module);
void bind_images(nb::module_& module);

template <class Enum>
Enum choice(std::string_view argument, const std::string& word) {
  const std::optional<Enum> value = from_word<Enum>(word);
  if (!value)
    fail<ValueError>("{} must be one of {}, but is {}", argument, fmt::join(names_of<Enum>, ", "),
                     quote(word));
  return *value;
}

}  // namespace bitgauge::python
