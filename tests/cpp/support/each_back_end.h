#pragma once

#include "core/thread_executor.h"
#include "support/each_target.h"
#include "support/each_twin.h"

namespace bitgauge::test {

/// Calls `body(executor)` for each instruction set, on three threads, and for each twin of the CUDA kernels.
template <class Body>
void for_each_back_end(const Body& body) {
  const ThreadExecutor threads(3);
  for_each_target([&] { body(threads); });
  for_each_twin(body);
}

}  // namespace bitgauge::test
