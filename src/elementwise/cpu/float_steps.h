// The small steps that the maths functions share.
#pragma once

#include <cmath>
#include <limits>
#include <span>

#include "elementwise/cpu/emitter.h"

namespace bitgauge::elementwise::maths {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline bool is_double(const Vector& x) { return x.element == Element::f64; }
/// One of two constants, by the type of `x`.
inline double by_type(const Vector& x, double narrow, double wide) { return is_double(x) ? wide : narrow; }
inline int mantissa_bits(const Vector& x) { return is_double(x) ? 52 : 23; }
/// Adding this rounds a small number to a whole one, and leaves that in the low bits of the sum.
inline double rounder(const Vector& x) { return std::ldexp(1.5, mantissa_bits(x)); }

inline Vector to_bits(const Vector& x) {
  return cast("bitcast", x, is_double(x) ? Element::i64 : Element::i32);
}
inline Vector from_bits(const Vector& bits) {
  return cast("bitcast", bits, bits.element == Element::i64 ? Element::f64 : Element::f32);
}

inline Vector abs(const Vector& x) { return x.emitter->intrinsic("fabs", {x}); }
inline Vector copysign(const Vector& x, const Vector& sign) {
  return x.emitter->intrinsic("copysign", {x, sign});
}
/// Both keep a NaN.
inline Vector at_least(const Vector& x, double low) {
  return select(compare("ogt", x.like(low), x), x.like(low), x);
}
inline Vector at_most(const Vector& x, double high) {
  return select(compare("olt", x.like(high), x), x.like(high), x);
}

/// a * b + c, rounded once. A processor without the instruction calls the C library for each lane.
inline Vector fma(const Vector& a, const Vector& b, const Vector& c) {
  return a.emitter->intrinsic("fma", {a, b, c});
}
/// a * b + c, rounded once or twice, whichever is faster.
inline Vector mad(const Vector& a, const Vector& b, const Vector& c) {
  return a.emitter->intrinsic("fmuladd", {a, b, c});
}

/// The coefficients for float32 and for float64, lowest power first.
inline Vector polynomial(const Vector& x, std::span<const double> narrow, std::span<const double> wide) {
  const std::span<const double> terms = is_double(x) ? wide : narrow;
  Vector sum = x.like(terms.back());
  for (auto term = terms.rbegin() + 1; term != terms.rend(); ++term) sum = mad(sum, x, x.like(*term));
  return sum;
}

/// ln 2 in two parts. The first is so short that its product with any exponent is exact.
inline Vector ln2_high(const Vector& x) { return x.like(by_type(x, 0x1.62e4p-1, 0x1.62e42fefa38p-1)); }
inline Vector ln2_low(const Vector& x) { return x.like(by_type(x, 0x1.7f7d1cp-20, 0x1.ef35793c7673p-45)); }

/// exp(x + tail), for a `tail` below the precision of x; it may be null.
Vector exp_of_sum(const Vector& x, const Vector* tail);

}  // namespace bitgauge::elementwise::maths
