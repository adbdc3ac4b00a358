#include "onnx/runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include "runtime/library.h"

namespace bitgauge::python {

namespace nb = nanobind;

void offer_installed_runtime() {
  // The package is found but not imported, which would load a second copy of the whole runtime.
  const nb::object spec = nb::module_::import_("importlib.util").attr("find_spec")("onnxruntime");
  std::filesystem::path origin;
  if (!spec.is_none() && nb::try_cast(spec.attr("origin"), origin))
    runtime::offer_runtime_package(origin.parent_path());
}

}  // namespace bitgauge::python
