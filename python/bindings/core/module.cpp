// bitgauge._core: the kernels and observers.
#include "common/host.h"
#include "core/groups.h"
#include "core/observers.h"
#include "core/pooling.h"
#include "core/ranks.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro declares it
  using namespace bitgauge::python;
  translate_errors();
  module.doc() = "The C++ kernels and observers. Private: use the bitgauge package.";
  bind_observers(module);
  bind_oneflow(module);
  bind_sketch(module);
  bind_groups(module);
  bind_pooling(module);
  bind_ranks(module);
}
