#pragma once

#include <nanobind/nanobind.h>

namespace bitgauge::python {

void bind_groups(nanobind::module_& module);

}  // namespace bitgauge::python
