// How a kernel's body reads and writes elements: 16 bytes at a time, with the GPU's own conversions.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "bitgauge/tensor.h"
#include "core/half.h"
#include "core/host_device.h"

namespace bitgauge::device {

/// `dispatch_float` for a `dtype` that has been checked. It spares nvcc the headers that errors need.
template <class Body>
void with_float_type(DType dtype, const Body& body) {
  if (dtype == DType::float16) return body(std::type_identity<Float16>{});
  if (dtype == DType::bfloat16) return body(std::type_identity<BFloat16>{});
  if (dtype == DType::float32) return body(std::type_identity<float>{});
  body(std::type_identity<double>{});
}

template <class T>
BITGAUGE_HOST_DEVICE Accumulate<T> widen(T value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  } else
#endif
    return static_cast<Accumulate<T>>(value);
}

/// Rounds half to even. Only the bits of a NaN can differ between the GPU and the host.
template <class T>
BITGAUGE_HOST_DEVICE T narrow(Accumulate<T> value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    T result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    return result;
  } else if constexpr (std::is_same_v<T, BFloat16> && __CUDA_ARCH__ >= 800) {
    T result;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    return result;
  } else
#endif
    return T(value);
}

/// How many elements make 16 bytes.
template <class T>
inline constexpr int pack_size = 16 / sizeof(T);

/// Neighbouring elements that move in one access, of 1 to 16 bytes.
template <class T, int size = pack_size<T>>
struct alignas(size * sizeof(T)) Pack {
  T at[size];

  /// `from` is aligned as a pack is. In the twins, UBSan checks that.
  BITGAUGE_HOST_DEVICE static Pack load(const T* from) {
#ifdef __CUDA_ARCH__
    const Bits bits = *reinterpret_cast<const Bits*>(from);
    Pack pack;
    memcpy(&pack, &bits, sizeof(pack));
    return pack;
#else
    return *reinterpret_cast<const Pack*>(from);
#endif
  }

  BITGAUGE_HOST_DEVICE void store(T* to) const {
#ifdef __CUDA_ARCH__
    Bits bits;
    memcpy(&bits, this, sizeof(bits));
    *reinterpret_cast<Bits*>(to) = bits;
#else
    *reinterpret_cast<Pack*>(to) = *this;
#endif
  }

#ifdef __CUDACC__
  // nvcc may move a struct member by member, but moves these whole.
  using Bits = std::tuple_element_t<std::countr_zero(size * sizeof(T)),
                                    std::tuple<std::uint8_t, std::uint16_t, std::uint32_t, uint2, uint4>>;
#endif
};

BITGAUGE_HOST_DEVICE inline bool is_aligned(const void* address, std::uintptr_t bytes = 16) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

}  // namespace bitgauge::device
