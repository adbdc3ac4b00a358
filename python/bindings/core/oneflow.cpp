#include "observe/oneflow.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "common/host.h"
#include "core/observers.h"

namespace bitgauge::python {
namespace {

namespace oneflow = observe::oneflow;
using namespace nb::literals;

std::vector<kernels::Extremes> measure(nb::handle batch, std::optional<std::int64_t> axis) {
  const TensorView values = view_of(batch);
  const ReleaseGil released(values.size());
  return observe::measure(values, axis, host_executor());
}

void observe_moving(const oneflow::Format& format, nb::handle batch, nb::handle min, nb::handle max,
                    nb::handle non_finite, double momentum, nb::handle scale, nb::handle zero_point) {
  const observe::RunningRange state(view_of(min), view_of(max), view_of(non_finite));
  if (!batch.is_none()) oneflow::update(state, measure(batch, std::nullopt).front(), format, momentum);
  oneflow::write_moving_qparams(state, format, view_of(scale), view_of(zero_point));
}

void observe_batch(const oneflow::Format& format, nb::handle batch, std::optional<std::int64_t> axis,
                   nb::handle scale, nb::handle zero_point) {
  oneflow::write_batch_qparams(measure(batch, axis), format, view_of(scale), view_of(zero_point));
}

void fake_quantize(const oneflow::Format& format, nb::handle input, nb::handle scale, nb::handle zero_point,
                   nb::handle output) {
  const TensorView from = view_of(input);
  const TensorView scales = view_of(scale);
  const TensorView zero_points = view_of(zero_point);
  const MutableTensorView to = view_of(output);
  const ReleaseGil released(from.size());
  oneflow::fake_quantize(from, format, scales, zero_points, to, host_executor());
}

}  // namespace

void bind_oneflow(nb::module_& module) {
  nb::class_<oneflow::Format>(module, "OneFlowFormat")
      .def(nb::init<std::string_view, std::int64_t, std::string_view>(), "quantization_formula"_a,
           "quantization_bit"_a, "quantization_scheme"_a)
      .def("observe_moving", &observe_moving, "batch"_a.none(), "min"_a, "max"_a, "non_finite"_a,
           "momentum"_a, "scale"_a, "zero_point"_a)
      .def("observe_batch", &observe_batch, "batch"_a, "axis"_a.none(), "scale"_a, "zero_point"_a)
      .def("fake_quantize", &fake_quantize, "input"_a, "scale"_a, "zero_point"_a, "output"_a);
}

}  // namespace bitgauge::python
