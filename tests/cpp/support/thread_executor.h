#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "bitgauge/executor.h"

namespace bitgauge::test {

/// Starts real threads for each call, so that tasks do overlap.
class ThreadExecutor final : public Executor {
 public:
  explicit ThreadExecutor(int threads) : threads_(threads) {}

  int concurrency() const override { return threads_; }
  void run(std::int64_t count, Task task, void* context) const override {
    std::atomic<std::int64_t> next = 0;
    std::vector<std::jthread> workers(threads_);
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        for (std::int64_t index = next++; index < count; index = next++) task(context, index);
      });
    }
  }

 private:
  int threads_;
};

}  // namespace bitgauge::test
