#include "core/groups.h"

#include <nanobind/stl/array.h>

#include "common/host.h"
#include "common/stream.h"
#include "core/fail.h"
#include "kernels/low_bit/groups.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;
using low_bit::Scheme;

/// The fields of a scheme in their order, which is how an operator of PyTorch can carry them.
using Choices = std::array<int, 8>;
using Numbers = std::array<float, 7>;

template <class Enum>
Enum one_of(int index, Enum last) {
  if (index < 0 || index > static_cast<int>(last)) fail<ValueError>("a scheme has no choice {}", index);
  return static_cast<Enum>(index);
}

Scheme scheme_of(const Choices& choices, const Numbers& numbers) {
  constexpr std::array types{DType::float16, DType::bfloat16, DType::float32, DType::int32};
  const auto [rounding, range, scale_type, zero_type, trains_range, has_habit, stops_at_bounds,
              mantissa_bits] = choices;
  return {one_of(rounding, low_bit::Rounding::float8),
          one_of(range, low_bit::Range::from_least),
          types.at(one_of(scale_type, 2)),
          types.at(one_of(zero_type, 3)),
          trains_range != 0,
          has_habit != 0,
          stops_at_bounds != 0,
          one_of(mantissa_bits, 7),
          numbers[0],
          numbers[1],
          numbers[2],
          numbers[3],
          numbers[4],
          numbers[5],
          numbers[6]};
}

std::optional<MutableTensorView> if_given(nb::handle capsule) {
  return capsule.is_none() ? std::nullopt : std::optional(view_of(capsule));
}

}  // namespace

void bind_groups(nb::module_& module) {
  module.def(
      "round_groups",
      [](const Choices& choices, const Numbers& numbers, nb::handle input, nb::handle scales,
         nb::handle zeros, nb::handle output, nb::handle inside, nb::handle stream) {
        const low_bit::Forward tensors{view_of(input), view_of(scales), view_of(zeros), view_of(output),
                                       if_given(inside)};
        const CallExecutor executor(stream);
        const ReleaseGil released(tensors.input.size());
        round_groups(scheme_of(choices, numbers), tensors, executor);
      },
      "choices"_a, "numbers"_a, "input"_a, "scales"_a, "zeros"_a, "output"_a, "inside"_a.none(),
      "stream"_a.none());
  module.def(
      "differentiate_groups",
      [](const Choices& choices, const Numbers& numbers, nb::handle gradient, nb::handle saved,
         nb::handle scales, nb::handle zeros, nb::handle of_input, nb::handle of_scales, nb::handle of_zeros,
         nb::handle stream) {
        const low_bit::Backward tensors{view_of(gradient), view_of(saved),    view_of(scales),
                                        view_of(zeros),    view_of(of_input), if_given(of_scales),
                                        if_given(of_zeros)};
        const CallExecutor executor(stream);
        const ReleaseGil released(tensors.gradient.size());
        differentiate_groups(scheme_of(choices, numbers), tensors, executor);
      },
      "choices"_a, "numbers"_a, "gradient"_a, "saved"_a, "scales"_a, "zeros"_a, "of_input"_a,
      "of_scales"_a.none(), "of_zeros"_a.none(), "stream"_a.none());
}

}  // namespace bitgauge::python
