// The two 16-bit float types, as storage, and the type in which each float type is summed.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace bitgauge {

/// IEEE binary16. Conversion to it rounds half to even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit constexpr Float16(float value) : bits(round(value)) {}

  explicit constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude & 0x3FFU) << 13);
    if (magnitude >= 0x400U) return std::bit_cast<float>(sign | ((magnitude << 13) + exponent_gap));
    return std::bit_cast<float>(sign |
                                std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }

 private:
  static constexpr std::uint32_t exponent_gap = (127U - 15U) << 23;

  static constexpr std::uint16_t round(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = (all >> 16) & 0x8000U;
    const std::uint32_t magnitude = all & 0x7FFFFFFFU;
    if (magnitude > 0x7F800000U) return sign | 0x7E00U;
    if (magnitude >= 0x47800000U) return sign | 0x7C00U;
    // Below 2^-14 the result is subnormal. Floats near 0.5 have the same spacing, so the addition rounds.
    if (magnitude < 0x38800000U) {
      return sign | (std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU);
    }
    return sign | (magnitude - exponent_gap + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  }
};

/// The upper half of a float32. Conversion to it rounds half to even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit constexpr BFloat16(float value) : bits(round(std::bit_cast<std::uint32_t>(value))) {}

  explicit constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t round(std::uint32_t all) {
    if ((all & 0x7FFFFFFFU) > 0x7F800000U) return (all >> 16) | 0x40U;
    return (all + 0x7FFFU + ((all >> 16) & 1U)) >> 16;
  }
};

/// The type in which arithmetic on `T` is done: float64 for float64, float32 for the rest.
template <class T>
using Accumulate = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace bitgauge
