#include "observe/checks.h"

#include "core/dispatch.h"

namespace bitgauge::observe {

void require_observable(const TensorView& tensor, std::string_view operation) {
  require_cpu(tensor, operation);
  dispatch_float(tensor.dtype, operation, [](auto) {});
}

}  // namespace bitgauge::observe
