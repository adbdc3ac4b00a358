#include "observe/oneflow.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "common/host.h"
#include "common/stream.h"
#include "core/observers.h"

namespace bitgauge::python {
namespace {

namespace oneflow = observe::oneflow;
using namespace nb::literals;

void observe_moving(const oneflow::Format& format, nb::handle batch, nb::handle min, nb::handle max,
                    nb::handle non_finite, double momentum, nb::handle scale, nb::handle zero_point,
                    nb::handle step, std::int64_t last_step, nb::handle stream) {
  const observe::RunningRange state(view_of(min), view_of(max), view_of(non_finite));
  std::optional<TensorView> values;
  if (!batch.is_none()) values = view_of(batch);
  std::optional<oneflow::Deadline> deadline;
  if (!step.is_none()) deadline = {view_of(step), last_step};
  const MutableTensorView scales = view_of(scale);
  const MutableTensorView zero_points = view_of(zero_point);
  const CallExecutor executor(stream);
  const ReleaseGil released(values ? values->size() : 0);
  oneflow::observe_moving(state, values, deadline, format, momentum, scales, zero_points, executor);
}

void observe_batch(const oneflow::Format& format, nb::handle batch, std::optional<std::int64_t> axis,
                   nb::handle scale, nb::handle zero_point, nb::handle stream) {
  const TensorView values = view_of(batch);
  const MutableTensorView scales = view_of(scale);
  const MutableTensorView zero_points = view_of(zero_point);
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  oneflow::observe_batch(values, axis, format, scales, zero_points, executor);
}

void fake_quantize(const oneflow::Format& format, nb::handle input, nb::handle scale, nb::handle zero_point,
                   nb::handle output, nb::handle stream) {
  const TensorView from = view_of(input);
  const TensorView scales = view_of(scale);
  const TensorView zero_points = view_of(zero_point);
  const MutableTensorView to = view_of(output);
  const CallExecutor executor(stream);
  const ReleaseGil released(from.size());
  oneflow::fake_quantize(from, format, scales, zero_points, to, executor);
}

}  // namespace

void bind_oneflow(nb::module_& module) {
  nb::class_<oneflow::Format>(module, "OneFlowFormat")
      .def(nb::init<std::string_view, std::int64_t, std::string_view>(), "quantization_formula"_a,
           "quantization_bit"_a, "quantization_scheme"_a)
      .def("observe_moving", &observe_moving, "batch"_a.none(), "min"_a, "max"_a, "non_finite"_a,
           "momentum"_a, "scale"_a, "zero_point"_a, "step"_a.none(), "last_step"_a, "stream"_a.none())
      .def("observe_batch", &observe_batch, "batch"_a, "axis"_a.none(), "scale"_a, "zero_point"_a,
           "stream"_a.none())
      .def("fake_quantize", &fake_quantize, "input"_a, "scale"_a, "zero_point"_a, "output"_a,
           "stream"_a.none());
}

}  // namespace bitgauge::python
