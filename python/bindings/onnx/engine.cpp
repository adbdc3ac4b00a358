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

/// `capsules` is a list in the model's order, or a dict by name.
nb::list run(const InferenceEngine& engine, nb::handle capsules, bool as_torch) {
  const auto without_gil = [&](const auto& inputs) {
    const nb::gil_scoped_release released;
    return engine.run(inputs);
  };
  std::vector<Tensor> outputs;
  if (nb::isinstance<nb::dict>(capsules)) {
    std::map<std::string, TensorView> inputs;
    for (const auto [name, capsule] : nb::borrow<nb::dict>(capsules))
      inputs[nb::str(name).c_str()] = view_of(capsule);
    outputs = without_gil(inputs);
  } else {
    std::vector<TensorView> inputs;
    for (const nb::handle capsule : capsules) inputs.emplace_back(view_of(capsule));
    outputs = without_gil(inputs);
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
           nb::sig("def run(self, capsules: object, as_torch: bool) -> list[object]"))
      .def("profile_model_time", &InferenceEngine::profile_model_time, "enabled"_a)
      .def("model_times", [](InferenceEngine& engine) {
        std::vector<double> milliseconds;
        for (const Milliseconds time : engine.model_times()) milliseconds.push_back(time.count());
        return milliseconds;
      });
}

}  // namespace bitgauge::python
