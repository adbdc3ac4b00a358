// The Python tests compare the formulas with torchao. These compare each instruction set and twin with those.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "core/low_bit_scalar.h"
#include "kernels/low_bit/groups.h"
#include "support/each_back_end.h"
#include "support/errors.h"

namespace bitgauge::low_bit {
namespace {

std::vector<Scheme> schemes_for(DType own) {
  return {{.range = Range::magnitude, .lowest = -8, .highest = 7, .divisor = 7.5F},
          {.range = Range::with_zero, .scale_type = own, .lowest = -128, .highest = 127, .divisor = 255},
          {Rounding::about_middle, Range::about_middle, own, own, false, false, true, 0, 0, 0, 15, 15},
          {Rounding::from_least, Range::from_least, DType::float32, DType::float32, true, false, false, 0, 0,
           0, 15, 15},
          {Rounding::float8, Range::magnitude, DType::float32, DType::float32, true, true, false, 3, 0x1p-6F,
           -448, 448, 448},
          {.rounding = Rounding::learned,
           .zero_type = DType::float32,
           .has_habit = true,
           .lowest = -4,
           .highest = 3}};
}

template <class T>
MutableTensorView view_of(std::vector<T>& values, DType dtype = DType::float32) {
  return {values.data(), dtype, {std::ssize(values)}};
}

template <class T>
struct Case {
  Case(const Scheme& scheme, std::int64_t groups, std::int64_t size, std::mt19937& random)
      : scheme(scheme), size(size), scales(groups, 0.3F), zeros(groups, -1.3F), of_scales(groups) {
    std::normal_distribution<float> normal;
    for (std::int64_t at = 0; at < groups * size; ++at)
      x.emplace_back(normal(random)), gradient.emplace_back(8 * normal(random));
    for (std::int64_t group = 0; group < groups; ++group) expect(group);
  }

  void expect(std::int64_t group) {
    const scalar::Formulas<T> formulas{scheme};
    std::vector<float> keys(size);
    for (std::int64_t at = 0; at < size; ++at)
      keys[at] = formulas.key_of(static_cast<float>(x[group * size + at]));
    const auto [low, high] = std::ranges::minmax(keys);
    if (scheme.range != Range::given) {
      const scalar::Step chosen = formulas.choose(low, high);
      scales[group] = chosen.scale, zeros[group] = chosen.zero;
    }
    float of_zero = 0;
    for (std::int64_t at = group * size; at < (group + 1) * size; ++at) {
      const auto value = static_cast<float>(x[at]);
      y.emplace_back(formulas.round(value, formulas.step_of(scales[group], zeros[group], false)).value);
      const auto slopes = formulas.slopes(static_cast<float>(gradient[at]), value,
                                          formulas.step_of(scales[group], zeros[group], true));
      of_input.push_back(static_cast<float>(T(slopes.input)));
      of_scales[group] += slopes.scale, of_zero += slopes.zero;
    }
    const float of_span = formulas.slope_of_span(of_scales[group], low, high);
    const auto equal_to = [&](float key) { return static_cast<float>(std::ranges::count(keys, key)); };
    for (std::int64_t at = group * size; scheme.trains_range && at < (group + 1) * size; ++at)
      of_input[at] += formulas.share_of(static_cast<float>(x[at]), low, high,
                                        (of_zero - of_span) / equal_to(low), of_span / equal_to(high));
  }

  void check(DType dtype, const Executor& executor) {
    const bool is_given = scheme.range == Range::given;
    std::vector<float> found_scales = is_given ? scales : std::vector<float>(scales.size());
    std::vector<float> found_zeros = is_given ? zeros : found_scales;
    std::vector<T> result(x.size());
    std::vector<std::uint8_t> inside(scales.size() * mask_bytes(size));
    round_groups(scheme,
                 {view_of(x, dtype), view_of(found_scales), view_of(found_zeros), view_of(result, dtype),
                  view_of(inside, DType::uint8)},
                 executor);
    EXPECT_EQ(found_scales, scales);
    EXPECT_EQ(found_zeros, zeros);
    for (std::size_t at = 0; at < x.size(); ++at)
      ASSERT_EQ(static_cast<float>(result[at]), static_cast<float>(y[at])) << at;

    for (const bool is_masked : {scheme.is_masked(), false}) {
      std::vector<float> sums(scales.size());
      differentiate_groups(
          scheme,
          {view_of(gradient, dtype), is_masked ? view_of(inside, DType::uint8) : view_of(x, dtype),
           view_of(scales), view_of(zeros), view_of(result, dtype),
           is_masked ? std::nullopt : std::optional(view_of(sums))},
          executor);
      for (std::size_t at = 0; at < x.size(); ++at)
        ASSERT_NEAR(static_cast<float>(result[at]), of_input[at],
                    scheme.trains_range ? 0.01 * (1 + std::abs(of_input[at])) : 0)
            << at;
      for (std::size_t at = 0; !is_masked && at < sums.size(); ++at)
        ASSERT_NEAR(sums[at], of_scales[at], 0.05 + 1e-4 * std::abs(of_scales[at]));
    }
  }

  Scheme scheme;
  std::int64_t size;
  std::vector<T> x, gradient, y;
  std::vector<float> scales, zeros, of_scales, of_input;
};

template <class T>
void check_every_tail(DType dtype) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const Scheme& scheme : schemes_for(dtype)) {
    for (const std::int64_t size : {2, 3, 8, 9, 15, 16, 25, 32, 61, 2050}) {
      SCOPED_TRACE(testing::Message()
                   << "rounding " << static_cast<int>(scheme.rounding) << ", size " << size);
      Case<T> each(scheme, size > 100 ? 3 : 21, size, random);
      test::for_each_back_end([&](const Executor& executor) { each.check(dtype, executor); });
    }
  }
}

TEST(LowBit, EveryBackEndEqualsTheScalarFormulas) {
  check_every_tail<float>(DType::float32);
  check_every_tail<Float16>(DType::float16);
  check_every_tail<BFloat16>(DType::bfloat16);
}

TEST(LowBit, TensorsThatDoNotFitAreRefused) {
  std::vector<float> values(12);
  std::vector<float> five(5);
  std::vector<float> three(3);
  EXPECT_THAT(
      [&] {
        round_groups({}, {view_of(values), view_of(five), view_of(five), view_of(values)}, serial_executor());
      },
      test::throws<ValueError>("12 values do not make 5 groups"));
  EXPECT_THAT(
      [&] {
        round_groups({}, {view_of(values), view_of(three), view_of(five), view_of(values)},
                     serial_executor());
      },
      test::throws<ValueError>("needs 3 contiguous values"));
}

}  // namespace
}  // namespace bitgauge::low_bit
