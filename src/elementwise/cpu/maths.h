// The maths functions, written out as vector instructions so that they fuse with the code around them.
//
// Each takes float32 or float64, is within 4 units in the last place of the true value, and gives what C's
// function of the same name gives at NaN, the infinities and both zeros. A lane never depends on its
// neighbours.
#pragma once

#include "elementwise/cpu/emitter.h"

namespace bitgauge::elementwise::maths {

Vector exp(const Vector& x);
/// Exact for whole numbers.
Vector exp2(const Vector& x);
Vector expm1(const Vector& x);
Vector sinh(const Vector& x);
Vector cosh(const Vector& x);
Vector tanh(const Vector& x);
/// 1 / (1 + exp(-x)), and so 0 where that exponential overflows.
Vector sigmoid(const Vector& x);
Vector erf(const Vector& x);
Vector erfc(const Vector& x);

Vector log(const Vector& x);
/// Exact for powers of two.
Vector log2(const Vector& x);
Vector log1p(const Vector& x);
Vector pow(const Vector& x, const Vector& y);
/// Whether `whole_power` takes this exponent. It is many times faster than `pow`.
bool is_whole_power(Element element, double exponent);
Vector whole_power(const Vector& x, int exponent);

Vector sin(const Vector& x);
Vector cos(const Vector& x);
Vector tan(const Vector& x);
Vector atan2(const Vector& y, const Vector& x);
/// Exact.
Vector fmod(const Vector& x, const Vector& y);

}  // namespace bitgauge::elementwise::maths
