// Lambdas on an Executor.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "bitgauge/executor.h"

namespace bitgauge {

/// Calls `body(i)` for each i in [0, count). The first exception is thrown again once every task has ended.
template <class Body>
void parallel_for(const Executor& executor, std::int64_t count, const Body& body) {
  if (count <= 1) {
    if (count == 1) body(std::int64_t{0});
    return;
  }
  struct Context {
    const Body& body;
    std::atomic_flag failed;
    std::exception_ptr error;
  } context{body};
  const Executor::Task task = [](void* opaque, std::int64_t index) {
    auto& shared = *static_cast<Context*>(opaque);
    try {
      shared.body(index);
    } catch (...) {
      if (!shared.failed.test_and_set()) shared.error = std::current_exception();
    }
  };
  executor.run(count, task, &context);
  if (context.error) std::rethrow_exception(context.error);
}

/// Into how many parts to cut `size` items: one for each thread, but none smaller than `grain`.
inline std::int64_t part_count(const Executor& executor, std::int64_t size, std::int64_t grain) {
  return size < 2 * grain ? 1 : std::min<std::int64_t>(size / grain, executor.concurrency());
}

/// Cuts [0, size) into `parts` ranges of nearly equal length and calls `body(part, begin, end)` for each.
template <class Body>
void parallel_parts(const Executor& executor, std::int64_t size, std::int64_t parts, const Body& body) {
  const auto start = [&](std::int64_t part) { return part * (size / parts) + std::min(part, size % parts); };
  parallel_for(executor, parts, [&](std::int64_t part) { body(part, start(part), start(part + 1)); });
}

}  // namespace bitgauge
