#include "core/pooling.h"

#include <algorithm>

#include "bitgauge/pooling.h"
#include "common/host.h"
#include "common/stream.h"

namespace bitgauge::python {

void bind_pooling(nb::module_& module) {
  module.def(
      "adaptive_average_pool",
      [](nb::handle source, nb::handle target, int axes, bool backward, nb::handle stream) {
        const TensorView from = view_of(source);
        const MutableTensorView to = view_of(target);
        const CallExecutor executor(stream);
        const ReleaseGil released(std::max(from.size(), to.size()));
        (backward ? adaptive_average_pool_backward : adaptive_average_pool)(from, to, axes, executor);
      },
      nb::arg("source"), nb::arg("target"), nb::arg("axes"), nb::arg("backward"), nb::arg("stream").none());
}

}  // namespace bitgauge::python
