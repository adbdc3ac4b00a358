#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "device/queue.h"
#include "device/upload.h"

namespace bitgauge::device {

/// An array that stays wherever it was last worked on: on the host, or with one stream of a device.
template <class T>
class Resident {
 public:
  Resident() = default;
  Resident(std::int64_t count, T value) : host_(count, value) {}
  /// A copy starts out on the host.
  Resident(const Resident& other) : host_(other.read()) {}
  Resident& operator=(const Resident& other) {
    if (this != &other) *this = Resident(other);
    return *this;
  }
  Resident(Resident&&) noexcept = default;
  Resident& operator=(Resident&&) noexcept = default;
  ~Resident() = default;

  std::int64_t size() const { return std::ssize(host_); }

  /// Waits for the stream each time, since replaying a CUDA graph changes the values without a call.
  const std::vector<T>& read() const {
    if (queue_) queue_->download(std::span(host_), memory_.get());
    return host_;
  }

  /// Its address for work on `queue`, or on the host without one. A move waits for the stream that it leaves.
  T* place(const std::optional<Queue>& queue) {
    if (queue && queue_ && queue->shares_stream_with(*queue_)) return memory_.get();
    // A graph would put the first values back at each replay.
    if (queue) queue->refuse_capture("an observer's first batch on a stream");
    read();
    memory_ = queue ? upload<T>(*queue, host_) : nullptr;
    queue_ = queue;
    return queue ? memory_.get() : host_.data();
  }

 private:
  mutable std::vector<T> host_;
  std::optional<Queue> queue_;
  Buffer<T> memory_;
};

}  // namespace bitgauge::device
