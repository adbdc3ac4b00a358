#include "core/ranks.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "common/host.h"
#include "common/stream.h"
#include "core/stored_sketch.h"
#include "observe/exchange.h"
#include "observe/oneflow.h"
#include "observe/synchronize.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;
using observe::Measurement;
using observe::Seen;
using observe::Tally;
/// Capsules of `min_val`, `max_val` and `non_finite`.
using Range = std::array<nb::object, 3>;

/// `host(buffer, is_sum)` reduces a bytearray of float64 in place.
using Host = nb::typed<nb::callable, void(nb::bytearray, bool)>;

observe::AllReduce all_reduce_of(const Host& host) {
  return [&host](std::span<double> numbers, observe::Reduction reduction) {
    // A copy, since a traceback can keep the buffer long after this call.
    nb::bytearray buffer(numbers.data(), numbers.size_bytes());
    host(buffer, reduction == observe::Reduction::sum);
    std::memcpy(numbers.data(), buffer.data(), std::min(numbers.size_bytes(), buffer.size()));
  };
}

observe::RunningRange running(const Range& range) {
  return {view_of(range[0]), view_of(range[1]), view_of(range[2])};
}

void add_shard(Measurement& measurement, nb::handle shard, std::optional<std::int64_t> axis,
               const std::optional<std::vector<std::int64_t>>& positions, nb::handle stream) {
  const TensorView values = view_of(shard);
  const CallExecutor executor(stream);
  const ReleaseGil released(values.size());
  measurement.add(values, axis, positions, executor);
}

void add_range(Measurement& measurement, const Range& range) {
  const observe::RunningRange state = running(range);
  state.require_channels(1);
  if (state[0].observed()) measurement.add(std::array{kernels::Extremes{state[0].min, state[0].max}});
}

void update_range(const Measurement& measurement, const Range& range, std::optional<double> averaging,
                  nb::handle stream) {
  if (measurement.channels.empty()) return;
  observe::update(running(range), measurement.channels, averaging, CallExecutor(stream));
}

void update_histograms(const Measurement& measurement, nb::handle shard,
                       const std::vector<std::tuple<Range, nb::object>>& histograms,
                       std::int64_t upsample_rate, const Host& host, nb::handle stream) {
  if (measurement.channels.empty()) return;
  std::vector<observe::LinearHistogram> states;
  states.reserve(histograms.size());
  for (const auto& [range, bins] : histograms)
    states.emplace_back(running(range), view_of(bins), upsample_rate);
  const kernels::Extremes& extremes = measurement.channels.front();
  const std::vector<std::int64_t> counts = observe::count_across(states.at(0), view_of(shard), extremes,
                                                                 all_reduce_of(host), CallExecutor(stream));
  for (const auto& state : states) {
    if (state.counts.size() == counts.size()) observe::update(state, extremes, counts);
  }
}

void update_oneflow(const Measurement& measurement, const Range& range,
                    const observe::oneflow::Format& format, double momentum) {
  if (measurement.channels.empty()) return;
  observe::oneflow::update(running(range), measurement.channels.front(), format, momentum);
}

void write_oneflow_qparams(const Measurement& measurement, const observe::oneflow::Format& format,
                           nb::handle scale, nb::handle zero_point) {
  const MutableTensorView scales = view_of(scale);
  std::vector<kernels::Extremes> channels = measurement.channels;
  if (channels.empty()) channels.resize(scales.size());
  observe::oneflow::write_batch_qparams(channels, format, scales, view_of(zero_point));
}

void bind_exchange(nb::module_& module) {
  nb::class_<Measurement>(module, "Measurement")
      .def(nb::init<std::int64_t>(), "known_channels"_a)
      .def_rw("refused", &Measurement::refused)
      .def_prop_ro("channels", [](const Measurement& self) { return self.channels.size(); })
      .def_prop_ro("non_finite", &Measurement::non_finite)
      .def("add", &add_shard, "shard"_a, "axis"_a.none(), "positions"_a.none(), "stream"_a.none())
      .def("add_range", &add_range, "range"_a)
      .def("update_range", &update_range, "range"_a, "averaging_constant"_a.none(), "stream"_a.none())
      .def("update_histograms", &update_histograms, "shard"_a, "histograms"_a, "upsample_rate"_a,
           "all_reduce"_a, "stream"_a.none(),
           "Counts every rank's shard in the bins of the first histogram, and adds that to each.")
      .def("update_oneflow", &update_oneflow, "range"_a, "format"_a, "momentum"_a)
      .def("write_oneflow_qparams", &write_oneflow_qparams, "format"_a, "scale"_a, "zero_point"_a);
  module.def(
      "merge_measurements",
      [](const std::vector<Measurement*>& measurements, const Host& host) {
        if (std::ranges::any_of(measurements, [](const auto* each) { return !each->queued.empty(); })) {
          const nb::gil_scoped_release released;
          for (Measurement* each : measurements) each->collect();
        }
        observe::merge_across(measurements, all_reduce_of(host));
      },
      "measurements"_a, "all_reduce"_a);
  module.def(
      "merge_sketch",
      [](const StoredSketch& stored, bool refused, const Host& host) {
        kernels::SketchCounts sketch = restore(stored).counts();
        observe::merge_across(std::array{&sketch}, refused, all_reduce_of(host));
        return store(observe::Sketch(sketch));
      },
      "state"_a, "refused"_a, "all_reduce"_a);
}

void bind_synchronize(nb::module_& module) {
  nb::class_<Seen>(module, "Seen")
      .def(nb::init<>())
      .def_rw("min", &Seen::min)
      .def_rw("max", &Seen::max)
      .def_rw("non_finite", &Seen::non_finite)
      .def_rw("bins", &Seen::bins)
      .def_prop_rw(
          "sketch", [](const Seen& self) { return store(observe::Sketch(self.sketch)); },
          [](Seen& self, const StoredSketch& stored) { self.sketch = restore(stored).counts(); });
  nb::enum_<Tally::Kind>(module, "TallyKind")
      .value("min_max", Tally::Kind::min_max)
      .value("moving_average", Tally::Kind::moving_average)
      .value("histogram", Tally::Kind::histogram)
      .value("sketch", Tally::Kind::sketch);
  nb::class_<Tally>(module, "Tally")
      .def(nb::init<Tally::Kind, Seen, Seen, std::int64_t>(), "kind"_a, "all"_a, "common"_a,
           "upsample_rate"_a = 1)
      .def_ro("all", &Tally::all);
  module.def(
      "synchronize",
      [](std::vector<Tally> tallies, int rank, int ranks, const Host& host) {
        observe::synchronize(tallies, rank, ranks, all_reduce_of(host));
        return tallies;
      },
      "tallies"_a, "rank"_a, "ranks"_a, "all_reduce"_a);
}

}  // namespace

void bind_ranks(nb::module_& module) {
  bind_exchange(module);
  bind_synchronize(module);
}

}  // namespace bitgauge::python
