#pragma once

#include <cstdint>

namespace bitgauge {

/// A parallel-for. Kernels start no threads: they borrow the host's through this interface, because a second
/// spinning pool halves the speed of both. No result depends on the executor or on its number of threads.
class Executor {
 public:
  /// A task never throws.
  using Task = void (*)(void* context, std::int64_t index);

  virtual ~Executor() = default;

  /// How many tasks can run at once; at least 1.
  virtual int concurrency() const = 0;
  /// Calls `task(context, i)` for each i in [0, count), in any order, and returns when all have finished.
  virtual void run(std::int64_t count, Task task, void* context) const = 0;
};

/// Runs every task on the calling thread.
const Executor& serial_executor();

}  // namespace bitgauge
