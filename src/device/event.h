#pragma once

#include <chrono>
#include <memory>

#include "device/queue.h"

namespace bitgauge::device {

/// The moment at which a queue finishes what it has been given so far. Making one waits for nothing.
class Event {
 public:
  explicit Event(const Queue& queue)
      : device_(queue.stream().device),
        event_(queue.twin() ? nullptr : cuda_runtime()->record(queue.stream())) {}

  /// The time from an `earlier` event of the same queue. It waits until this one has happened.
  Milliseconds since(const Event& earlier) const {
    return event_ ? cuda_runtime()->between(device_, earlier.event_.get(), event_.get())
                  : made_ - earlier.made_;
  }

 private:
  int device_;
  std::shared_ptr<void> event_;
  /// The twins have finished by the time that a launch returns.
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

}  // namespace bitgauge::device
