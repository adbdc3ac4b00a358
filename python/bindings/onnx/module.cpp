// bitgauge._onnx: everything that needs libonnx or ONNX Runtime. The package loads it on first use.
#include <fmt/ranges.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/host.h"
#include "core/fail.h"
#include "core/names.h"
#include "quantize/trained.h"

namespace bitgauge::python {
namespace {

template <class Enum>
Enum choice(std::string_view argument, const std::string& word) {
  const std::optional<Enum> value = from_word<Enum>(word);
  if (!value)
    fail<ValueError>("{} must be one of {}, but is {}", argument, fmt::join(names_of<Enum>, ", "),
                     quote(word));
  return *value;
}

}  // namespace
}  // namespace bitgauge::python

NB_MODULE(_onnx, module) {  // NOLINT(performance-unnecessary-value-param): the macro declares it
  using namespace bitgauge;
  using namespace bitgauge::python;
  using namespace nb::literals;
  translate_errors();
  module.doc() = "The C++ side of ONNX models. Private: use the bitgauge package.";

  module.def(
      "convert_trained",
      [](const std::filesystem::path& traced, const std::filesystem::path& output,
         const std::string& target) {
        return pipeline::convert_trained(traced, output, choice<Target>("target", target));
      },
      "traced"_a, "output"_a, "target"_a, nb::call_guard<nb::gil_scoped_release>());
}
