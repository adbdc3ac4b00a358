#include "bitgauge/engine.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "onnx/arrays.h"
#include "onnx/bindings.h"
#include "runtime/session.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;

nb::list run(const InferenceEngine& engine, const nb::dict& capsules, bool as_torch) {
  std::map<std::string, TensorView> inputs;
  for (const auto [name, capsule] : capsules) inputs[nb::str(name).c_str()] = view_of(capsule);
  std::vector<Tensor> outputs;
  {
    const nb::gil_scoped_release released;
    outputs = engine.run(inputs);
  }
  nb::list arrays;
  for (Tensor& output : outputs) arrays.append(to_python(std::move(output), as_torch));
  return arrays;
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<InferenceEngine>(module, "Engine")
      .def(
          "__init__",
          [](InferenceEngine* self, const std::filesystem::path& model, const std::string& device,
             int threads, bool inject) {
            const nb::gil_scoped_release released;
            new (self) InferenceEngine(model, {runtime::parse_device("device", device), threads, inject});
          },
          "model"_a, "device"_a, "threads"_a, "inject"_a)
      .def_prop_ro("input_names", &InferenceEngine::input_names)
      .def_prop_ro("output_names", &InferenceEngine::output_names)
      .def_prop_ro("injected", &InferenceEngine::injected)
      .def("run", &run, "capsules"_a, "as_torch"_a,
           nb::sig("def run(self, capsules: dict[str, object], as_torch: bool) -> list[object]"))
      .def("profile_model_time", &InferenceEngine::profile_model_time, "enabled"_a)
      .def("model_times", [](InferenceEngine& engine) {
        std::vector<double> milliseconds;
        for (const Milliseconds time : engine.model_times()) milliseconds.push_back(time.count());
        return milliseconds;
      });
}

}  // namespace bitgauge::python
