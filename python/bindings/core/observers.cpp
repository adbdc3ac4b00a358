#include "core/observers.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "common/host.h"
#include "common/stream.h"
#include "kernels/fake_quantize.h"
#include "observe/checks.h"
#include "observe/histogram_search.h"
#include "observe/linear_histogram.h"
#include "observe/qparams.h"
#include "observe/track.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;
using Axis = std::optional<std::int64_t>;

std::optional<MutableTensorView> view_if_given(nb::handle capsule) {
  return capsule.is_none() ? std::nullopt : std::optional(view_of(capsule));
}

void observe_min_max(nb::handle batch, nb::handle min, nb::handle max, nb::handle non_finite, Axis axis,
                     std::optional<double> averaging_constant, nb::handle stream) {
  const TensorView values = view_of(batch);
  const observe::RunningRange state(view_of(min), view_of(max), view_of(non_finite));
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  observe::observe_min_max(state, values, axis, averaging_constant, executor);
}

void observe_histogram(nb::handle batch, nb::handle min, nb::handle max, nb::handle non_finite,
                       nb::handle counts, std::int64_t upsample_rate, nb::handle stream) {
  const TensorView values = view_of(batch);
  const observe::LinearHistogram state({view_of(min), view_of(max), view_of(non_finite)}, view_of(counts),
                                       upsample_rate);
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  observe::observe_histogram(state, values, executor);
}

std::pair<float, float> search_histogram(nb::handle counts, float min, float max, double levels,
                                         bool may_keep_all) {
  const auto found = observe::search_histogram(observe::elements<double>(view_of(counts), "histogram"),
                                               {min, max}, levels, may_keep_all);
  return {found.min, found.max};
}

std::int64_t write_qparams(nb::handle min, nb::handle max, nb::handle scale, nb::handle zero_point, float eps,
                           std::int64_t quant_min, std::int64_t quant_max, observe::Scheme scheme,
                           std::optional<std::int64_t> symmetric_zero_point) {
  return observe::write_qparams(view_of(min), view_of(max),
                                {{quant_min, quant_max}, scheme, eps, symmetric_zero_point}, view_of(scale),
                                view_of(zero_point));
}

void track(nb::handle batch, nb::handle min, nb::handle max, nb::handle non_finite, nb::handle scale,
           nb::handle zero_point, nb::handle eps, nb::handle observing, nb::handle quantizing, Axis axis,
           std::optional<double> averaging_constant, std::int64_t quant_min, std::int64_t quant_max,
           observe::Scheme scheme, std::int64_t symmetric_zero_point, nb::handle stream) {
  const TensorView values = view_of(batch);
  const observe::Tracker tracker{{view_of(min), view_of(max), view_of(non_finite)},
                                 averaging_constant,
                                 {{quant_min, quant_max}, scheme, 0, symmetric_zero_point},
                                 view_of(eps),
                                 view_of(scale),
                                 view_of(zero_point),
                                 view_if_given(observing),
                                 view_if_given(quantizing)};
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  observe::track(tracker, values, axis, executor);
}

void fake_quantize(nb::handle input, nb::handle scale, nb::handle zero_point, Axis axis,
                   std::int64_t quant_min, std::int64_t quant_max, nb::handle output, nb::handle inside,
                   nb::handle enabled, nb::handle stream) {
  const TensorView zero_points = view_of(zero_point);
  const auto rounding =
      zero_points.dtype == DType::float32 ? formulas::Rounding::multiply_add : formulas::Rounding::then_shift;
  observe::Quantizer quantizer{rounding, {quant_min, quant_max}, axis, view_of(scale), zero_points};
  quantizer.enabled = view_if_given(enabled);
  const TensorView from = view_of(input);
  const MutableTensorView to = view_of(output);
  const auto flags = view_if_given(inside);
  const CallExecutor executor(stream);
  const ReleaseGil released(from.size());
  observe::fake_quantize(from, quantizer, to, flags, executor);
}

void pass_inside(nb::handle gradient, nb::handle inside, nb::handle output, nb::handle stream) {
  const TensorView from = view_of(gradient);
  const TensorView flags = view_of(inside);
  const MutableTensorView to = view_of(output);
  const CallExecutor executor(stream);
  const ReleaseGil released(from.size());
  kernels::pass_inside(from, flags, to, executor);
}

void bind_checks(nb::module_& module) {
  module.def(
      "check_quantization",
      [](std::int64_t quant_min, std::int64_t quant_max, float eps) {
        observe::check(observe::QParamsRule{.levels = {quant_min, quant_max}, .eps = eps});
      },
      "quant_min"_a, "quant_max"_a, "eps"_a);
  module.def("check_share", &observe::check_share, "value"_a, "name"_a);
  module.def("check_histogram", &observe::check_histogram, "bins"_a, "upsample_rate"_a);
  module.def(
      "channel_count",
      [](nb::handle batch, Axis axis) {
        const TensorView values = view_of(batch);
        return values.size() == 0 ? 0 : observe::channel_count(values, axis, "observe");
      },
      "batch"_a, "axis"_a.none(),
      "How many channels observing this batch would set up: none if it is empty.");
}

}  // namespace

void bind_observers(nb::module_& module) {
  nb::enum_<observe::Scheme>(module, "Scheme", nb::is_arithmetic())
      .value("affine", observe::Scheme::affine)
      .value("symmetric", observe::Scheme::symmetric)
      .value("float_zero_point", observe::Scheme::float_zero_point)
      .value("fused_affine", observe::Scheme::fused_affine)
      .value("fused_symmetric", observe::Scheme::fused_symmetric);
  module.def("built_with_cuda", &built_with_cuda);
  bind_checks(module);
  module.def("observe_min_max", &observe_min_max, "batch"_a, "min"_a, "max"_a, "non_finite"_a,
             "axis"_a.none(), "averaging_constant"_a.none(), "stream"_a = nb::none());
  module.def("observe_histogram", &observe_histogram, "batch"_a, "min"_a, "max"_a, "non_finite"_a, "counts"_a,
             "upsample_rate"_a, "stream"_a = nb::none());
  module.def("search_histogram", &search_histogram, "counts"_a, "min"_a, "max"_a, "levels"_a,
             "may_keep_all"_a = false);
  module.def("write_qparams", &write_qparams, "min"_a, "max"_a, "scale"_a, "zero_point"_a, "eps"_a,
             "quant_min"_a, "quant_max"_a, "scheme"_a, "symmetric_zero_point"_a.none());
  module.def("track", &track, "batch"_a, "min"_a, "max"_a, "non_finite"_a, "scale"_a, "zero_point"_a, "eps"_a,
             "observing"_a.none(), "quantizing"_a.none(), "axis"_a.none(), "averaging_constant"_a.none(),
             "quant_min"_a, "quant_max"_a, "scheme"_a, "symmetric_zero_point"_a, "stream"_a);
  module.def("fake_quantize", &fake_quantize, "input"_a, "scale"_a, "zero_point"_a, "axis"_a.none(),
             "quant_min"_a, "quant_max"_a, "output"_a, "inside"_a.none(), "enabled"_a = nb::none(),
             "stream"_a = nb::none());
  module.def("pass_inside", &pass_inside, "gradient"_a, "inside"_a, "output"_a, "stream"_a = nb::none());
}

}  // namespace bitgauge::python
