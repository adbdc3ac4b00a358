// exp, and the functions built on it.
#include <numbers>

#include "elementwise/cpu/coefficients.h"
#include "elementwise/cpu/float_steps.h"
#include "elementwise/cpu/maths.h"

namespace bitgauge::elementwise::maths {
namespace {

/// exp(x) = 2^n (1 + fraction).
struct Reduced {
  Vector n;
  Vector biased;  ///< The low bits hold n plus the bias of the type's exponent.
  Vector fraction;
};

double bias(const Vector& x) { return by_type(x, 127, 1023); }

Vector expm1_near_zero(const Vector& r) {
  const Vector square = r * r;
  return mad(polynomial(r, coefficients::exp32, coefficients::exp64), square, r);
}

/// With `coarse`, ln 2 is taken in one part. The error of that grows with n, so it suits only a caller for
/// whom exp(x) is then negligible.
Reduced reduce(const Vector& x, bool coarse, const Vector* tail = nullptr) {
  const Vector offset = x.like(rounder(x) + bias(x));
  const Vector sum = mad(x, x.like(std::numbers::log2e), offset);
  const Vector n = sum - offset;
  const Vector minus_n = -n;
  Vector r = mad(minus_n, coarse ? x.like(std::numbers::ln2) : ln2_high(x), x);
  if (!coarse) r = mad(minus_n, ln2_low(x), r);
  if (tail) r = r + *tail;
  return {n, to_bits(sum), expm1_near_zero(r)};
}

Vector power_of_two(const Vector& biased, const Vector& like) {
  return from_bits(biased << mantissa_bits(like));
}

/// expm1(x) for -80 < x <= 0.
Vector expm1_of_negative(const Vector& x) {
  const Reduced reduced = reduce(x, true);
  const Vector scale = power_of_two(reduced.biased, x);
  return mad(scale, reduced.fraction, scale - 1);
}

/// 2^(n + more) (1 + fraction). The power comes in two halves, each a normal number, so that the last product
/// overflows or becomes subnormal by itself.
Vector restore(const Reduced& reduced, int more = 0) {
  const Vector twice_biased = reduced.biased + (bias(reduced.n) + more);
  const Vector half = twice_biased >> 1;
  const Vector first = power_of_two(half, reduced.n);
  const Vector second = power_of_two(twice_biased - half, reduced.n);
  return mad(reduced.fraction, first, first) * second;
}

Reduced reduce_magnitude(const Vector& x) { return reduce(at_most(abs(x), by_type(x, 90, 711)), false); }

}  // namespace

Vector exp_of_sum(const Vector& x, const Vector* tail) {
  return restore(reduce(at_most(at_least(x, by_type(x, -105, -746)), by_type(x, 89, 710)), false, tail));
}

Vector exp(const Vector& x) { return exp_of_sum(x, nullptr); }

Vector exp2(const Vector& x) {
  const Vector bounded = at_most(at_least(x, by_type(x, -152, -1077)), by_type(x, 129, 1025));
  const Vector offset = x.like(rounder(x) + bias(x));
  const Vector sum = bounded + offset;
  const Vector n = sum - offset;
  const Vector biased = to_bits(sum);
  return restore({n, biased, expm1_near_zero((bounded - n) * std::numbers::ln2)});
}

Vector expm1(const Vector& x) {
  const Reduced reduced = reduce(at_most(at_least(x, -40), by_type(x, 89, 710)), false);
  // Work with half of 2^n, which is finite for every finite result.
  const Vector half = power_of_two(reduced.biased - 1, x);
  const Vector scaled = mad(half, reduced.fraction, half - 0.5) * 2;
  return copysign(select(compare("oeq", reduced.n, 0), reduced.fraction, scaled), x);
}

Vector sinh(const Vector& x) {
  const Reduced reduced = reduce_magnitude(x);
  const Vector half_exp = restore(reduced, -1);
  // With e = expm1(|x|), it is (e + e / (e + 1)) / 2, in which nothing cancels.
  const Vector scale = power_of_two(reduced.biased, x);
  const Vector e = mad(scale, reduced.fraction, scale - 1);
  const Vector small = (e + e / (e + 1)) * 0.5;
  return copysign(select(compare("olt", reduced.n, 60), small, half_exp), x);
}

Vector cosh(const Vector& x) {
  const Vector half_exp = restore(reduce_magnitude(x), -1);
  return half_exp + x.like(0.25) / half_exp;
}

Vector sigmoid(const Vector& x) { return x.like(1) / (exp(-x) + 1); }

Vector tanh(const Vector& x) {
  const Vector e = expm1_of_negative(at_most(abs(x), 20) * -2);
  return copysign(e / (e + 2), x);
}

// One formula serves the whole range, where the usual two would both be computed for every lane.
Vector erf(const Vector& x) {
  const Vector a = at_most(abs(x), by_type(x, 4, 6));
  const Vector exponent = mad(polynomial(a, coefficients::erf32, coefficients::erf64), a, a);
  return copysign(expm1_of_negative(-exponent), x);
}

Vector erfc(const Vector& x) {
  const Vector a = at_most(abs(x), by_type(x, 10.1, 27.3));
  // The exponential magnifies the rounding of the square, so that is handed on.
  const Vector minus_a = -a;
  const Vector exponent = minus_a * a;
  const Vector rest = fma(minus_a, a, -exponent);
  const Vector t = a / (a + by_type(x, 2, 4));
  const Vector excess = t * polynomial(t - 0.5, coefficients::erfc32, coefficients::erfc64);
  const Vector bell = exp_of_sum(exponent, &rest);
  const Vector dividend = mad(excess, bell, bell);
  const Vector tail = dividend / mad(a, x.like(2), x.like(1));
  return select(compare("olt", x, 0), x.like(2) - tail, tail);
}

}  // namespace bitgauge::elementwise::maths
