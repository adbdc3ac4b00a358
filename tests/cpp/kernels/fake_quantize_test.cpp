#include "kernels/fake_quantize.h"

#include <gtest/gtest.h>

#include <bit>

#include "support/each_back_end.h"
#include "support/errors.h"
#include "support/strided_values.h"

namespace bitgauge::kernels {
namespace {

using formulas::Rounding;

template <class T>
auto bytes_of(T value) {
  return std::bit_cast<std::array<std::byte, sizeof(T)>>(value);
}

template <class T>
void expect_the_formula(test::StridedValues<T>& input, const FakeQuantizeOptions& options,
                        std::mt19937& random) {
  using Real = Accumulate<T>;
  const bool narrows = std::is_same_v<T, double> && !options.axis && options.rounding != Rounding::divide;
  const formulas::Grid<Real> grid{options.rounding, -8, 7, formulas::largest_finite<T>, narrows};
  const MutableTensorView view = input.view();
  test::for_each_back_end([&](const Executor& executor) {
    test::StridedValues<T> output(view.dtype, view.shape, random);
    test::StridedValues<std::uint8_t> inside(DType::boolean, view.shape, random);
    test::StridedValues<T> gradient(view.dtype, view.shape, random);
    // Tensors of different layouts go through buffers. In place, in the input's layout, none is needed.
    const bool in_place = random() % 2 == 0;
    if (in_place) output = input;
    fake_quantize(in_place ? output.view() : view, options, output.view(), inside.view(), executor);
    pass_inside(view, inside.view(), gradient.view(), executor);

    int wrong = 0;
    input.for_each([&](const Dims& index) {
      const std::int64_t channel = options.axis ? index[*options.axis] : 0;
      const auto expected = formulas::fake_quantize(
          static_cast<Real>(input[index]), {options.scales[channel], options.zero_points[channel]}, grid);
      wrong += bytes_of(output[index]) != bytes_of(T(expected.value)) || inside[index] != expected.inside ||
               bytes_of(gradient[index]) != bytes_of(expected.inside ? input[index] : T(0));
    });
    EXPECT_EQ(wrong, 0);
  });
}

TEST(FakeQuantize, EqualsTheScalarFormulaBitForBit) {
  test::for_each_random_tensor([](auto& input, std::mt19937& random) {
    for (const Rounding rounding : {Rounding::then_shift, Rounding::multiply_add, Rounding::divide}) {
      const auto choice = static_cast<int>(random() % 5);
      const std::optional<int> axis = choice < 3 ? std::optional(choice) : std::nullopt;
      std::vector<float> scales(axis ? input.view().shape[*axis] : 1);
      std::vector<float> zero_points(scales.size());
      // The powers of two make ties.
      for (float& scale : scales) scale = std::array{0.25F, 1.0F, 0.37F, 0.9F}[random() % 4];
      for (float& zero_point : zero_points) {
        zero_point = static_cast<float>(random() % 16) - (rounding == Rounding::multiply_add ? 7.7F : 8);
      }
      expect_the_formula(input, {rounding, {-8, 7}, axis, scales, zero_points}, random);
    }
  });
}

TEST(FakeQuantize, KeepsALevelBeyondTheTypeFinite) {
  test::for_each_back_end([](const Executor& executor) {
    std::vector<Float16> values(40, Float16(65504));
    const MutableTensorView view(values.data(), DType::float16, {40});
    const float scale = 40000;
    const float zero_point = 0;
    fake_quantize(view, {Rounding::then_shift, {0, 3}, std::nullopt, {&scale, 1}, {&zero_point, 1}}, view,
                  std::nullopt, executor);
    for (const Float16 value : values) EXPECT_EQ(float{value}, 65504);
  });
}

TEST(FakeQuantize, RefusesAnOutputOfAnotherShapeOrType) {
  Tensor input(DType::float32, {4});
  Tensor shorter(DType::float32, {3});
  Tensor narrower(DType::float16, {4});
  const auto into = [&](Tensor& output) {
    fake_quantize(input.view(), {}, output.view(), std::nullopt, serial_executor());
  };
  EXPECT_THAT([&] { into(shorter); }, test::throws<ValueError>("[4]", "[3]"));
  EXPECT_THAT([&] { into(narrower); }, test::throws<TypeError>("float32", "float16"));
}

}  // namespace
}  // namespace bitgauge::kernels
