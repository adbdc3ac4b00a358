#pragma once

#include <nanobind/nanobind.h>

namespace bitgauge::python {

/// Functions on state that Python owns: ranges, histograms, parameters and fake quantization.
void bind_observers(nanobind::module_& module);
void bind_oneflow(nanobind::module_& module);
void bind_sketch(nanobind::module_& module);

}  // namespace bitgauge::python
