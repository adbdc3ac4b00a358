#pragma once

#include <cstdint>

namespace bitgauge {

/// Tells files apart by content, wherever they are and whatever they are called. It guards against mistakes,
/// not against forgery.
struct Fingerprint {
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;

  bool operator==(const Fingerprint&) const = default;
};

}  // namespace bitgauge
