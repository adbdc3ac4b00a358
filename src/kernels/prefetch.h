#pragma once

#include <cstdint>

namespace bitgauge::kernels {

/// Asks for the memory that a loop now at `values` will reach soon, as much of it as `count` elements take.
/// The processor's own prefetching stops at the end of each page. The address need not be valid. It can lie
/// some elements `further` on.
template <class T>
inline void prefetch_ahead(const T* values, std::int64_t count, std::int64_t further = 0) {
  const std::uintptr_t distance = 2048 + further * sizeof(T);
  constexpr std::uintptr_t line = 64;
  for (std::uintptr_t offset = 0; offset < count * sizeof(T); offset += line) {
    // As an integer, because pointer arithmetic may not leave its array.
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(values) + distance + offset;
    __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
  }
}

}  // namespace bitgauge::kernels
