#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace bitgauge::kernels {

/// A condition in device memory. Kernels read it when they run, so the host need not wait to learn it, and a
/// CUDA graph follows it from one replay to the next.
struct Switch {
  enum class Kind : std::uint8_t {
    always,
    flag,  ///< On if any of `limit` bytes is set.
    step,  ///< On while an int64 is at most `limit`.
  };
  Kind kind = Kind::always;
  const void* data = nullptr;
  std::int64_t limit = 0;

  BITGAUGE_HOST_DEVICE bool on() const {
    if (kind == Kind::always) return true;
    if (kind == Kind::step) return *static_cast<const std::int64_t*>(data) <= limit;
    if (limit == 8) return *static_cast<const std::int64_t*>(data) != 0;
    if (limit == 4) return *static_cast<const std::int32_t*>(data) != 0;
    if (limit == 2) return *static_cast<const std::int16_t*>(data) != 0;
    return *static_cast<const std::uint8_t*>(data) != 0;
  }
};

}  // namespace bitgauge::kernels
