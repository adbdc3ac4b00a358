// Loads and stores between a storage type and vectors of its accumulate type.
// Highway includes this once for each target, after <hwy/highway.h>; hence the toggling guard.
#if defined(BITGAUGE_KERNELS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BITGAUGE_KERNELS_LANES_INL_H
#undef BITGAUGE_KERNELS_LANES_INL_H
#else
#define BITGAUGE_KERNELS_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <type_traits>

#include "core/half.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Highway's name for one of our storage types.
template <class T>
using Lane = std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t,
                                std::conditional_t<std::is_same_v<T, BFloat16>, hwy::bfloat16_t, T>>;

template <class D, class Narrow>
HWY_INLINE hn::Vec<D> widen_lanes(D d, Narrow narrow) {
  const auto wide = hn::PromoteTo(d, narrow);
  // Without F16C, Highway converts in software and takes the exponent of infinity and NaN for 2^16.
  if constexpr (std::is_same_v<hn::TFromV<Narrow>, hwy::float16_t> &&
                (!HWY_ARCH_X86 || HWY_TARGET > HWY_AVX2)) {
    return hn::IfThenElse(hn::Ge(hn::Abs(wide), hn::Set(d, 65536.0F)), hn::Or(wide, hn::Inf(d)), wide);
  } else {
    return wide;
  }
}

/// A whole vector from unaligned memory, widened to the lanes of `d`.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* from) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return hn::LoadU(d, from);
  } else {
    return widen_lanes(d, hn::LoadU(hn::Rebind<Lane<T>, D>(), reinterpret_cast<const Lane<T>*>(from)));
  }
}

/// The first `count` lanes only; the rest are zero, and no memory past them is read.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* from, std::size_t count) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return hn::LoadN(d, from, count);
  } else {
    const hn::Rebind<Lane<T>, D> narrow;
    return widen_lanes(d, hn::LoadN(narrow, reinterpret_cast<const Lane<T>*>(from), count));
  }
}

/// Rounds a whole vector to `T` and stores it, unaligned.
template <class D, class T>
HWY_INLINE void store_narrow(hn::Vec<D> values, D d, T* to) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    hn::StoreU(values, d, to);
  } else {
    const hn::Rebind<Lane<T>, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, reinterpret_cast<Lane<T>*>(to));
  }
}

/// The first `count` lanes only.
template <class D, class T>
HWY_INLINE void store_narrow(hn::Vec<D> values, D d, T* to, std::size_t count) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    hn::StoreN(values, d, to, count);
  } else {
    const hn::Rebind<Lane<T>, D> narrow;
    hn::StoreN(hn::DemoteTo(narrow, values), narrow, reinterpret_cast<Lane<T>*>(to), count);
  }
}

}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
