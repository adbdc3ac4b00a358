#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <mutex>
#include <new>

#include "bitgauge/observers.h"
#include "common/host.h"
#include "common/stream.h"
#include "core/fail.h"
#include "core/names.h"
#include "core/observers.h"
#include "core/stored_sketch.h"
#include "kernels/cuda/sketch.h"
#include "kernels/queue_for_floats.h"
#include "observe/checks.h"
#include "observe/sketch_state.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;

RangeMethod method_named(std::string_view name) {
  if (const auto method = from_word<RangeMethod>(name)) return *method;
  fail<ValueError>(R"(method must be "mse", "percentile", "entropy" or "minmax", but is {})", quote(name));
}

std::span<std::int64_t> counters_in(nb::handle capsule, Device where) {
  return observe::elements<std::int64_t>(view_of(capsule), "counters", kernels::sketch_counters, where);
}

void count_into_sketch(nb::handle batch, nb::handle counters, nb::handle stream) {
  const TensorView values = view_of(batch);
  if (values.size() == 0) return;
  std::int64_t* const to = counters_in(counters, values.device).data();
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  const auto queue = kernels::queue_for_floats(values, executor, "sketch");
  if (!queue) fail<TypeError>("count_into_sketch: needs a tensor on a GPU");
  kernels::count_into_sketch(*queue, values, to);
}

/// A sketch that Python's threads can share, since observing releases the GIL.
class SharedSketch {
 public:
  SharedSketch() = default;
  explicit SharedSketch(const StoredSketch& state) : sketch_(restore(state)) {}

  void observe(nb::handle batch, nb::handle stream) {
    const TensorView values = view_of(batch);
    if (values.size() == 0) return;
    const CallExecutor executor(stream);
    const ReleaseGil released(values.size());
    const std::scoped_lock lock(mutex_);
    sketch_.observe(values, executor);
  }

  void merge(const SharedSketch& other) {
    const observe::Sketch added = other.copy();
    const std::scoped_lock lock(mutex_);
    sketch_.merge(added);
  }

  void add_counters(nb::handle counters) {
    const auto counted = counters_in(counters, {});
    const std::scoped_lock lock(mutex_);
    sketch_ = sketch_.with_counters(counted);
  }

  StoredSketch state() const { return store(copy()); }

  std::tuple<float, float, std::int64_t> extremes() const {
    const std::scoped_lock lock(mutex_);
    return {sketch_.counts().min, sketch_.counts().max, sketch_.counts().non_finite};
  }

  std::pair<float, std::int32_t> qparams(std::string_view method, double percentile, std::int32_t quant_min,
                                         std::int32_t quant_max, bool symmetric, float eps) const {
    const SketchOptions options{{quant_min, quant_max, symmetric, eps}, method_named(method), percentile};
    const QParams chosen = SketchObserver(options, observe::state_of(copy())).qparams();
    return {chosen.scale, chosen.zero_point};
  }

 private:
  observe::Sketch copy() const {
    const std::scoped_lock lock(mutex_);
    return sketch_;
  }

  mutable std::mutex mutex_;
  observe::Sketch sketch_;
};

}  // namespace

void bind_sketch(nb::module_& module) {
  module.attr("SKETCH_COUNTERS") = kernels::sketch_counters;
  module.def("count_into_sketch", &count_into_sketch, "batch"_a, "counters"_a, "stream"_a);
  nb::class_<SharedSketch>(module, "Sketch")
      .def(nb::init<>())
      .def(nb::init<const StoredSketch&>(), "state"_a)
      .def("observe", &SharedSketch::observe, "batch"_a, "stream"_a = nb::none())
      .def("add_counters", &SharedSketch::add_counters, "counters"_a)
      .def("merge", &SharedSketch::merge, "other"_a)
      .def("state", &SharedSketch::state)
      .def("extremes", &SharedSketch::extremes)
      .def("qparams", &SharedSketch::qparams, "method"_a, "percentile"_a, "quant_min"_a, "quant_max"_a,
           "symmetric"_a, "eps"_a)
      .def("__getstate__", &SharedSketch::state)
      .def("__setstate__",
           [](SharedSketch& sketch, const StoredSketch& state) { new (&sketch) SharedSketch(state); });
}

}  // namespace bitgauge::python
