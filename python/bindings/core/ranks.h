#pragma once

#include <nanobind/nanobind.h>

namespace bitgauge::python {

/// Merging observers across ranks. Call it after `bind_oneflow`, whose type it names.
void bind_ranks(nanobind::module_& module);

}  // namespace bitgauge::python
