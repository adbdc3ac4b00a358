#pragma once

#include <nanobind/nanobind.h>

namespace bitgauge::python {

void bind_pooling(nanobind::module_& module);

}  // namespace bitgauge::python
