// The vector maths functions, against the C library's in long double.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>

#include "elementwise/cpu/launch.h"
#include "elementwise/support.h"

namespace bitgauge::elementwise {
namespace {

using Maths = NeedsLlvm;
using Exact = long double;

struct Case {
  Op op;
  Exact (*exact)(Exact, Exact);
  double max_error = 4;
};

constexpr auto cases = std::to_array<Case>({
    {Op::exp, [](Exact x, Exact) { return std::exp(x); }},
    {Op::expm1, [](Exact x, Exact) { return std::expm1(x); }},
    {Op::log, [](Exact x, Exact) { return std::log(x); }},
    {Op::log1p, [](Exact x, Exact) { return std::log1p(x); }},
    {Op::sin, [](Exact x, Exact) { return std::sin(x); }},
    {Op::cos, [](Exact x, Exact) { return std::cos(x); }},
    {Op::tanh, [](Exact x, Exact) { return std::tanh(x); }},
    {Op::erf, [](Exact x, Exact) { return std::erf(x); }},
    {Op::erfc, [](Exact x, Exact) { return std::erfc(x); }},
    {Op::exp2, [](Exact x, Exact) { return std::exp2(x); }},
    {Op::log2, [](Exact x, Exact) { return std::log2(x); }},
    {Op::tan, [](Exact x, Exact) { return std::tan(x); }},
    {Op::atan, [](Exact x, Exact) { return std::atan(x); }},
    {Op::sinh, [](Exact x, Exact) { return std::sinh(x); }},
    {Op::cosh, [](Exact x, Exact) { return std::cosh(x); }},
    {Op::atan2, [](Exact x, Exact y) { return std::atan2(x, y); }},
    {Op::power, [](Exact x, Exact y) { return std::pow(x, y); }},
    {Op::fmod, [](Exact x, Exact y) { return std::fmod(x, y); }, 0},
    {Op::sqrt, [](Exact x, Exact) { return std::sqrt(x); }, 0.501},
    {Op::round, [](Exact x, Exact) { return std::nearbyint(x); }, 0},
    {Op::floor, [](Exact x, Exact) { return std::floor(x); }, 0},
    {Op::ceil, [](Exact x, Exact) { return std::ceil(x); }, 0},
});

template <class T>
struct Samples {
  std::vector<T> x;
  std::vector<T> y;
};

/// Every pair of special values, then `count` each of several kinds.
template <class T>
Samples<T> samples(int count) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  Samples<T> result;
  const auto add = [&](Exact x, Exact y) {
    result.x.push_back(static_cast<T>(x));
    result.y.push_back(static_cast<T>(y));
  };
  std::vector<T> special{0,
                         0.5,
                         1,
                         1.5,
                         2,
                         3,
                         1e10,
                         Limits::denorm_min(),
                         Limits::min(),
                         Limits::max(),
                         Limits::infinity(),
                         Limits::quiet_NaN(),
                         std::log(Limits::max()),
                         2 / Limits::epsilon() - 1};
  for (const T value : std::vector(special)) special.push_back(-value);
  for (const T x : special) {
    for (const T y : special) add(x, y);
  }

  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto within = [&](Exact bound) {
    return std::uniform_real_distribution<Exact>(-bound, bound)(random);
  };
  const auto any = [&] { return std::bit_cast<T>(static_cast<Bits>(random())); };
  const Exact largest_log = -std::log(Exact{Limits::denorm_min()}) + 2;
  for (int k = 0; k < count; ++k) {
    add(any(), k % 2 ? any() : within(2));
    add(within(1), within(10));
    add(within(7), std::round(within(40)));
    add(within(largest_log), within(3));
    add(std::exp2(within(30)) * (k % 2 ? 1 : -1), within(4));
    add(within(28), within(28));
    // Near the zeros of sin and cos.
    add(std::round(std::exp2(std::abs(within(24)))) * std::numbers::pi_v<Exact> / 2, 0.1);
    // Powers whose exponent magnifies the error of the logarithm most.
    const T base = static_cast<T>(1 + within(0.45) * (k % 2 ? 1 : std::exp2(-std::abs(within(20)))));
    add(base, within(largest_log) / std::log(Exact{base}));
  }
  return result;
}

/// In units in the last place. The wrong kind of special value, or a zero of the wrong sign, is infinitely
/// far off.
template <class T>
double error_of(T actual, Exact exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (std::isinf(exact) || exact == 0) return actual == exact ? 0 : INFINITY;
  const Exact beyond = std::ldexp(Exact{1}, Limits::max_exponent);
  const int exponent = std::clamp(std::ilogb(exact), Limits::min_exponent - 1, Limits::max_exponent - 1);
  const Exact distance = std::min<Exact>(std::abs(actual), beyond) - std::min(std::abs(exact), beyond);
  return static_cast<double>(std::ldexp(std::abs(distance), Limits::digits - 1 - exponent));
}

template <class T, class Reference>
double worst_error(const Function& function, const Target& target, const Samples<T>& inputs,
                   const Reference& exact, double bound) {
  const Program program = from_text(function.ir());
  KernelCache kernels(program, target);
  const ResultType type{{std::ssize(inputs.x)}, sizeof(T) == 4 ? DType::float32 : DType::float64};
  std::vector<T> results(inputs.x.size());
  launch(kernels, type,
         {TensorView(inputs.x.data(), type.dtype, type.shape),
          TensorView(inputs.y.data(), type.dtype, type.shape)},
         {{results.data(), type.dtype, type.shape}}, serial_executor());
  double worst = 0;
  std::size_t where = 0;
  for (std::size_t k = 0; k < results.size(); ++k) {
    const double error = error_of(results[k], exact(inputs.x[k], inputs.y[k]));
    if (error > worst) std::tie(worst, where) = std::pair(error, k);
  }
  EXPECT_LE(worst, bound) << function.ir() << name_of(type.dtype) << " at " << std::setprecision(17)
                          << inputs.x[where] << ", " << inputs.y[where] << " gave " << results[where];
  return worst;
}

void check_cases(const Target& target, int count) {
  const auto narrow = samples<float>(count);
  const auto wide = samples<double>(count);
  for (const Case& each : cases) {
    const Function function = function_of([&](Value x, Value y) {
      return x.builder().apply(each.op, arity(each.op) == 1 ? std::vector{x} : std::vector{x, y});
    });
    std::cout << name_of(each.op) << ": " << worst_error(function, target, narrow, each.exact, each.max_error)
              << " and " << worst_error(function, target, wide, each.exact, each.max_error) << " units\n";
  }
}

// BITGAUGE_SAMPLES sets the number of each kind, for a longer search.
TEST_F(Maths, IsWithinFourUnitsAndRightAtTheEdges) {
  const char* count = std::getenv("BITGAUGE_SAMPLES");
  check_cases(host_target(), count ? std::stoi(count) : 10'000);
}

#ifdef __x86_64__
TEST_F(Maths, HoldsOnAProcessorWithOnlySse2) { check_cases({"x86-64"}, 3000); }

TEST_F(Maths, CompilesForAvx512) {
  const Program program =
      from_text(function_of([](Value x, Value y) {
                  return x.builder().apply(Op::power, {x.builder().apply(Op::sin, {x}), y});
                }).ir());
  const Target target{"x86-64-v4", "", 64, true};
  const Signature signature{DType::float32, {{.dtype = DType::float16}, {.dtype = DType::bfloat16}, {}}};
  EXPECT_EQ(KernelCache(program, target).get(signature).lanes % 16, 0);
}
#endif

TEST_F(Maths, ConstantPowersKeepTheSameBound) {
  const auto narrow = samples<float>(2000);
  const auto wide = samples<double>(2000);
  for (const double exponent : {2.0, 3.0, 4.0, 5.0, 11.0, 100.0, -1.0, -2.0, -3.0, -4.0, -7.0, 1.5}) {
    const Function function = function_of(
        [&](Value x, Value) { return x.builder().apply(Op::power, {x, x.builder().constant(exponent)}); });
    const auto exact = [&](Exact x, Exact) { return std::pow(x, Exact{exponent}); };
    worst_error(function, host_target(), narrow, exact, 4);
    worst_error(function, host_target(), wide, exact, 4);
  }
}

}  // namespace
}  // namespace bitgauge::elementwise
