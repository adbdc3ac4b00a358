#pragma once

#include <onnxruntime_cxx_api.h>

#include <utility>

#include "bitgauge/executor.h"

namespace bitgauge::operators {

/// The threads of the session that is running a node. ONNX Runtime does not say how many there are.
class SessionThreads final : public Executor {
 public:
  SessionThreads(Ort::KernelContext context, int threads) : context_(context), threads_(threads) {}

  int concurrency() const override { return threads_; }
  void run(std::int64_t count, Task task, void* context) const override {
    std::pair call{task, context};
    const auto forward = [](void* opaque, std::size_t index) {
      const auto& [function, argument] = *static_cast<decltype(call)*>(opaque);
      function(argument, static_cast<std::int64_t>(index));
    };
    context_.ParallelFor(forward, count, 0, &call);
  }

 private:
  Ort::KernelContext context_;
  int threads_;
};

}  // namespace bitgauge::operators
