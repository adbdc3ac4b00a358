#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "bitgauge/summary.h"
#include "core/fail.h"

namespace bitgauge::engine {

/// The latest times, in a ring that is allocated once. It is safe to share between threads.
class TimeLog {
 public:
  explicit TimeLog(std::size_t capacity) : capacity_(capacity) {}

  void enable(bool enabled) {
    const std::scoped_lock lock(mutex_);
    if (enabled == !ring_.empty()) return;
    ring_ = std::vector<Milliseconds>(enabled ? capacity_ : 0);
    added_ = 0;
  }

  void add(Milliseconds time) {
    const std::scoped_lock lock(mutex_);
    if (!ring_.empty()) ring_[added_++ % capacity_] = time;
  }

  std::vector<Milliseconds> take() {
    const std::scoped_lock lock(mutex_);
    if (ring_.empty()) fail("model_times: profiling is off; call profile_model_time() first");
    std::vector<Milliseconds> times(std::min(added_, capacity_));
    for (std::size_t next = added_ - times.size(); Milliseconds& time : times)
      time = ring_[next++ % capacity_];
    added_ = 0;
    return times;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::vector<Milliseconds> ring_;  // Empty while off.
  std::size_t added_ = 0;
};

}  // namespace bitgauge::engine
