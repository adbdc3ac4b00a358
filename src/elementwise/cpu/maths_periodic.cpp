// The functions that reduce their argument by a period, and atan2. Where the vector arithmetic is too short
// for that, a lane goes to the C library.
#include <array>
#include <numbers>

#include "elementwise/cpu/coefficients.h"
#include "elementwise/cpu/float_steps.h"
#include "elementwise/cpu/maths.h"

namespace bitgauge::elementwise::maths {
namespace {

/// a - turns * pi.
Vector rest_after(const Vector& a, const Vector& turns) {
  constexpr std::array pi32{0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49};
  constexpr std::array pi64{0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109};
  Vector r = a;
  for (const double part : is_double(a) ? pi64 : pi32) r = fma(turns, a.like(-part), r);
  return r;
}

/// sin(a - turns * pi), negated where the lowest bit of `flip` is set.
Vector sine_after(const Vector& a, const Vector& turns, const Vector& flip) {
  const Vector r = rest_after(a, turns);
  const Vector z = r * r;
  const Vector series = polynomial(z, coefficients::sin32, coefficients::sin64);
  // Rounding can pass 1 by a unit, which would put NaN into the likes of sqrt(1 - sin(x)^2).
  const Vector sine = at_most(at_least(mad(series * z, r, r), -1), 1);
  const Vector sign = flip << (is_double(a) ? 63 : 31);
  return from_bits(to_bits(sine) ^ sign);
}

Vector patch_large(std::string_view name, const Vector& x, const Vector& fast) {
  const Vector large = compare("ogt", abs(x), by_type(x, 0x1p16, 0x1p23));
  return x.emitter->patch(fast, large, [&] { return x.emitter->intrinsic(name, {x}); });
}

}  // namespace

Vector sin(const Vector& x) {
  const Vector a = abs(x);
  const Vector sum = mad(a, x.like(std::numbers::inv_pi), x.like(rounder(x)));
  const Vector negative = to_bits(x) >> (is_double(x) ? 63 : 31);
  const Vector flip = to_bits(sum) ^ negative;
  return patch_large("sin", x, sine_after(a, sum - rounder(x), flip));
}

Vector cos(const Vector& x) {
  // cos(a) = sin(a - (n - 1/2) pi) (-1)^n.
  const Vector a = abs(x);
  const Vector sum = mad(a, x.like(std::numbers::inv_pi), x.like(0.5)) + rounder(x);
  const Vector flip = to_bits(sum);
  const Vector fast = sine_after(a, (sum - rounder(x)) - 0.5, flip);
  // cos(0) should be 1 exactly, whatever the polynomial makes of pi / 2.
  return patch_large("cos", x, select(compare("olt", a, by_type(x, 0x1p-12, 0x1p-27)), x.like(1), fast));
}

Vector tan(const Vector& x) {
  const Vector a = abs(x);
  const Vector sum = mad(a, x.like(2 * std::numbers::inv_pi), x.like(rounder(x)));
  const Vector r = rest_after(a, (sum - rounder(x)) * 0.5);
  const Vector z = r * r;
  const Vector near = mad(polynomial(z, coefficients::tan32, coefficients::tan64) * z, r, r);
  const Vector is_odd = compare("slt", to_bits(sum) << (is_double(x) ? 63 : 31), 0);
  const Vector of_magnitude = select(is_odd, x.like(-1) / near, near);
  return patch_large("tan", x, of_magnitude * copysign(x.like(1), x));
}

Vector atan2(const Vector& y, const Vector& x) {
  const Vector rise = abs(y);
  const Vector run = abs(x);
  const Vector is_steep = compare("ogt", rise, run);
  const Vector smaller = select(is_steep, run, rise);
  const Vector quotient = smaller / select(is_steep, rise, run);
  // Two zeros count as a slope of 0, and two infinities as 1.
  const Vector t =
      select(compare("oeq", rise, run), select(compare("oeq", run, 0), run, x.like(1)), quotient);
  const Vector z = t * t;
  const Vector flat = mad(polynomial(z, coefficients::atan32, coefficients::atan64) * z, t, t);
  const Vector acute = select(is_steep, x.like(std::numbers::pi / 2) - flat, flat);
  const Vector is_left = compare("slt", to_bits(x), 0);
  return copysign(select(is_left, x.like(std::numbers::pi) - acute, acute), y);
}

Vector fmod(const Vector& x, const Vector& y) {
  const Vector a = abs(x);
  const Vector b = abs(y);
  const Vector quotient = x.emitter->intrinsic("trunc", {a / b});
  // The division may have rounded up to the next whole number.
  const Vector rest = fma(-quotient, b, a);
  const Vector negative = compare("olt", rest, 0);
  const Vector fast = copysign(select(negative, rest + b, rest), x);
  const Vector large = compare("oge", quotient, std::ldexp(1.0, mantissa_bits(x)));
  return x.emitter->patch(fast, large | compare("oeq", b, infinity), [&] { return binary("frem", x, y); });
}

}  // namespace bitgauge::elementwise::maths
