#include "bitgauge/executor.h"

namespace bitgauge {
namespace {

class SerialExecutor final : public Executor {
 public:
  int concurrency() const override { return 1; }
  void run(std::int64_t count, Task task, void* context) const override {
    for (std::int64_t index = 0; index < count; ++index) task(context, index);
  }
};

}  // namespace

const Executor& serial_executor() {
  static const SerialExecutor executor;
  return executor;
}

}  // namespace bitgauge
