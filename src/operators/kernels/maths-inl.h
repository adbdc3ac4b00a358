// Arithmetic on vectors. The activation functions are right to about a millionth, by minimax polynomials.
#if defined(BITGAUGE_OPERATORS_MATHS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BITGAUGE_OPERATORS_MATHS_INL_H
#undef BITGAUGE_OPERATORS_MATHS_INL_H
#else
#define BITGAUGE_OPERATORS_MATHS_INL_H
#endif

#include <hwy/highway.h>

#include <numbers>

#include "operators/kernels/sizes.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, group>;
using IntegerTag = hn::Rebind<std::int32_t, Tag>;
using ByteTag = hn::Rebind<std::uint8_t, Tag>;
using Vector = hn::Vec<Tag>;
using Integers = hn::Vec<IntegerTag>;
inline constexpr std::int64_t lanes = hn::MaxLanes(Tag());

HWY_INLINE Vector all(float value) { return hn::Set(Tag(), value); }

/// The first `count` values as floats, and zeros after them.
HWY_INLINE Vector load(const float* values, std::int64_t count) {
  return count >= lanes ? hn::LoadU(Tag(), values) : hn::LoadN(Tag(), values, count);
}

HWY_INLINE Vector load(const std::uint8_t* values, std::int64_t count) {
  const auto bytes = count >= lanes ? hn::LoadU(ByteTag(), values) : hn::LoadN(ByteTag(), values, count);
  return hn::ConvertTo(Tag(), hn::PromoteTo(IntegerTag(), bytes));
}

/// Adds the products of four unsigned and four signed bytes to each sum. On x86 it needs VNNI.
HWY_INLINE Integers add_four_products(Integers sums, Integers bytes, Integers weights) {
  // Highway has VNNI only together with later extensions, which Cascade Lake and Alder Lake lack.
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(bytes.raw), "v"(weights.raw));
  return sums;
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(bytes.raw), "x"(weights.raw));
  return sums;
#else
  return hn::SumOfMulQuadAccumulate(IntegerTag(),
                                    hn::BitCast(hn::Repartition<std::uint8_t, IntegerTag>(), bytes),
                                    hn::BitCast(hn::Repartition<std::int8_t, IntegerTag>(), weights), sums);
#endif
}

/// The lowest power comes first.
template <class... Higher>
HWY_INLINE Vector polynomial(Vector x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return all(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, all(lowest));
  }
}

/// 2^x + addend, for x from -126 to 126.
HWY_INLINE Vector power_of_two(Vector x, Vector addend) {
  // Adding this rounds to an integer, and leaves the biased exponent in the low bits.
  const Vector shifter = all(0x1.8p23F + 127);
  const Vector shifted = hn::Add(x, shifter);
  const Vector rest = hn::Sub(x, hn::Sub(shifted, shifter));
  return hn::MulAdd(
      polynomial(rest, 1.0F, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151266F, 0.00132647269F),
      hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(IntegerTag(), shifted))), addend);
}

/// In this order of operands, x86 hands a NaN on.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) { return hn::Min(high, hn::Max(low, x)); }

/// factor * sigmoid(x). It ends at 2^-80, since subnormal numbers would slow down what follows.
HWY_INLINE Vector gated(Vector factor, Vector x) {
  const Vector exponent = clamp(hn::Mul(x, all(-std::numbers::log2e_v<float>)), all(-80), all(80));
  return hn::Div(factor, power_of_two(exponent, all(1)));
}

/// max(x, 0) - |x| Φ(-|x|), with a polynomial for the logarithm of that tail.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Min(all(6), hn::Abs(x));
  const Vector tail = power_of_two(
      polynomial(size, -1.0F, -1.15104703F, -0.459459915F, -0.0522812831F, 0.00725306096F, -0.0004957249F),
      all(0));
  return hn::NegMulAdd(size, tail, hn::Max(all(0), x));
}

HWY_INLINE Vector tanh_gelu(Vector x) {
  constexpr float slope = 2 * 0.7978845608F;
  return gated(x, hn::Mul(x, polynomial(hn::Mul(x, x), slope, 0.044715F * slope)));
}

}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
