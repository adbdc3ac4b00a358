// log, and the functions built on it.
#include <numbers>

#include "elementwise/cpu/coefficients.h"
#include "elementwise/cpu/float_steps.h"
#include "elementwise/cpu/maths.h"

namespace bitgauge::elementwise::maths {
namespace {

/// A positive, finite x as 2^exponent (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2).
struct Split {
  Vector exponent;
  Vector f;
};

Split split(const Vector& x) {
  const int shift = mantissa_bits(x);
  const Vector subnormal = compare("olt", x, by_type(x, 0x1p-126, 0x1p-1022));
  const Vector bits = to_bits(select(subnormal, x * std::ldexp(1.0, shift), x));
  // Adding the gap between sqrt(1/2) and 1 carries into the exponent just where the mantissa passes sqrt(2).
  const Vector root = to_bits(x.like(std::numbers::sqrt2 / 2));
  const Vector moved = bits + (to_bits(x.like(1)) - root);
  const Vector mantissa = from_bits((moved & moved.like_bits((std::uint64_t{1} << shift) - 1)) + root);
  // AVX2 cannot convert 64-bit integers, so the exponent becomes a float through the low bits of `rounder`.
  const Vector field = moved >> shift;
  const Vector biased = from_bits(field | to_bits(x.like(rounder(x))));
  const double offset = rounder(x) + by_type(x, 127, 1023);
  return {biased - select(subnormal, x.like(offset + shift), x.like(offset)), mantissa - 1};
}

/// log(1 + f) + small, for the f of a split.
Vector log_of_mantissa(const Vector& f, const Vector& small) {
  // log(1 + f) = 2 atanh(s), and 2s = f - s f, which leaves the rounding of s in the smaller term.
  const Vector s = f / (f + 2);
  const Vector z = s * s;
  const Vector series = polynomial(z, coefficients::log32, coefficients::log64);
  return f + mad(s, mad(series, z, -f), small);
}

/// log(x) + correction, for a positive, finite x and a small correction, which may be null.
Vector finite_log(const Vector& x, const Vector* correction) {
  const auto [exponent, f] = split(x);
  const Vector low = correction ? mad(exponent, ln2_low(x), *correction) : exponent * ln2_low(x);
  return mad(exponent, ln2_high(x), log_of_mantissa(f, low));
}

/// `finite` where x is positive and finite, and otherwise the logarithm of x.
Vector with_edges(const Vector& x, const Vector& finite) {
  const Vector not_positive = select(compare("oeq", x, 0), x.like(-infinity), x.like(not_a_number));
  const Vector positive = select(compare("olt", x, infinity), finite, x);
  return select(compare("ogt", x, 0), positive, not_positive);
}

/// An unevaluated sum, with twice the precision.
struct Pair {
  Vector high;
  Vector low;
};

/// Exact, if a is 0 or no smaller in magnitude than b.
Pair ordered_sum(const Vector& a, const Vector& b) {
  const Vector sum = a + b;
  return {sum, (a - sum) + b};
}

Pair product(const Vector& a, const Vector& b) {
  const Vector high = a * b;
  return {high, fma(a, b, -high)};
}

/// log(x) to about 63 bits, for a positive, finite float64. A power's exponent multiplies the error by up to
/// 745.
Pair long_log(const Vector& x) {
  const auto [exponent, f] = split(x);
  const Pair divisor = ordered_sum(x.like(2), f);
  const Vector s = f / divisor.high;
  const Vector minus_s = -s;
  const Vector s_low = mad(minus_s, divisor.low, fma(minus_s, divisor.high, f)) / divisor.high;

  // 2 atanh(s) = 2s + s^3 (2/3 + s^2 P(s^2)). The part of s that was rounded off enters by the derivative.
  const Pair square = product(s, s);
  const Pair cube = product(square.high, s);
  const Vector cube_low = mad(square.low, s, cube.low);
  const Pair factor =
      ordered_sum(x.like(2.0 / 3), square.high * polynomial(square.high, {}, coefficients::long_log64));
  constexpr double two_thirds_low = 0x1.5555555555555p-55;
  const Pair term = product(cube.high, factor.high);
  const Vector term_low = mad(cube.high, factor.low + two_thirds_low, mad(cube_low, factor.high, term.low));
  const Vector slope = mad(square.high + 1, square.high, x.like(1)) * 2;

  const Pair series = ordered_sum(s * 2, term.high);
  const Pair total = ordered_sum(exponent * ln2_high(x), series.high);
  const Vector low = mad(exponent, ln2_low(x), mad(s_low, slope, term_low) + series.low);
  return ordered_sum(total.high, total.low + low);
}

/// a^y for a >= 0.
Vector positive_pow(const Vector& a, const Vector& y) {
  if (!is_double(a)) {
    const Vector logarithm = log(convert(a, Element::f64));
    const Vector exponent = logarithm * convert(y, Element::f64);
    const Vector high = convert(exponent, Element::f32);
    const Vector low = convert(exponent - convert(high, Element::f64), Element::f32);
    const Vector tail = select(compare("olt", abs(high), 128), low, a.like(0));
    return exp_of_sum(high, &tail);
  }
  const Pair logarithm = long_log(a);
  const Pair exponent = product(with_edges(a, logarithm.high), y);
  const Vector low = mad(logarithm.low, y, exponent.low);
  const Vector tail = select(compare("olt", abs(exponent.high), 1024), low, a.like(0));
  return exp_of_sum(exponent.high, &tail);
}

Vector is_whole(const Vector& x) { return compare("oeq", x.emitter->intrinsic("trunc", {x}), x); }

/// Each multiplication may add a unit in the last place, so this is as far as they can go.
constexpr int max_direct_power = 4;

}  // namespace

Vector log(const Vector& x) { return with_edges(x, finite_log(x, nullptr)); }

Vector log2(const Vector& x) {
  const auto [exponent, f] = split(x);
  return with_edges(x, mad(log_of_mantissa(f, x.like(0)), x.like(std::numbers::log2e), exponent));
}

Vector log1p(const Vector& x) {
  const Vector sum = x + 1;
  const Vector correction = (x - (sum - 1)) / sum;
  return copysign(with_edges(sum, finite_log(sum, &correction)), x);
}

Vector pow(const Vector& x, const Vector& y) {
  const Vector a = abs(x);
  const Vector whole = is_whole(y);
  const Vector odd = !is_whole(y * 0.5);
  const Vector unit = compare("oeq", a, 1);
  Vector result = select(unit & compare("ord", y, y), a, positive_pow(a, y));
  result = select(whole & odd, copysign(result, x), result);
  const Vector negative = compare("olt", x, 0);
  const Vector finite_negative = negative & compare("olt", a, infinity);
  result = select(finite_negative & !whole, x.like(not_a_number), result);
  const Vector one = compare("oeq", x, 1);
  return select(one | compare("oeq", y, 0), x.like(1), result);
}

bool is_whole_power(Element element, double exponent) {
  return exponent != 0 && exponent == std::trunc(exponent) &&
         std::abs(exponent) <= (element == Element::f32 ? 1024 : max_direct_power);
}

Vector whole_power(const Vector& x, int exponent) {
  const bool direct = std::abs(exponent) <= max_direct_power;
  if (direct && exponent < 0) {
    // The reciprocal of a product would be 0 where the result should be subnormal.
    Vector quotient = x.like(1);
    for (; exponent < 0; ++exponent) quotient = quotient / x;
    return quotient;
  }
  Vector base = direct ? x : convert(x, Element::f64);
  Vector result;
  for (int rest = std::abs(exponent); rest > 0; rest /= 2) {
    if (rest % 2 == 1) result = result.emitter ? result * base : base;
    if (rest > 1) base = base * base;
  }
  return convert(exponent < 0 ? result.like(1) / result : result, x.element);
}

}  // namespace bitgauge::elementwise::maths
