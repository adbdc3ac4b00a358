#include <cmath>

#include "kernels/channels.h"
#include "kernels/cuda/each_element.h"
#include "kernels/cuda/fake_quantize.h"

namespace bitgauge::kernels {
namespace {

using device::is_aligned;
using device::Pack;
using formulas::Rounding;

template <class T, Rounding rounding>
struct Quantize {
  using Real = Accumulate<T>;
  static constexpr int width = device::pack_size<T>;

  T* output;
  const T* input;
  std::uint8_t* inside;  // May be null.
  DeviceQuantizer quantizer;
  formulas::Grid<Real> grid;

  BITGAUGE_HOST_DEVICE formulas::Step step_of(std::int64_t channel) const {
    const void* const zero_points = quantizer.zero_points;
    const DType type = quantizer.zero_point_type;
    const float zero_point = !zero_points             ? 0
                             : type == DType::float32 ? static_cast<const float*>(zero_points)[channel]
                             : type == DType::int32
                                 ? static_cast<float>(static_cast<const std::int32_t*>(zero_points)[channel])
                                 : static_cast<float>(static_cast<const std::int64_t*>(zero_points)[channel]);
    const float scale = quantizer.scales[channel];
    const bool is_level =
        zero_point >= static_cast<float>(grid.lowest) && zero_point <= static_cast<float>(grid.highest);
    const bool valid = scale > 0 && std::isfinite(scale) &&
                       (rounding == Rounding::then_shift ? is_level : std::isfinite(zero_point));
    return {valid ? scale : NAN, zero_point};
  }

  template <int n>
  BITGAUGE_HOST_DEVICE Pack<T, n> read(const Places& at) const {
    return Pack<T, n>::load(input + at[1]);
  }

  template <int n>
  BITGAUGE_HOST_DEVICE void write(const Places& at, Pack<T, n> values, bool channel_for_each_value) const {
    formulas::Grid<Real> known = grid;
    known.rounding = rounding;  // A constant, so that the other formulas are not compiled in.
    formulas::Step step = step_of(at[3]);
    Pack<std::uint8_t, n> flags;
    BITGAUGE_UNROLL
    for (int k = 0; k < n; ++k) flags.at[k] = 1;
    if (quantizer.enabled.on()) {
      BITGAUGE_UNROLL
      for (int k = 0; k < n; ++k) {
        if (k > 0 && channel_for_each_value) step = step_of(at[3] + k);
        const auto result = formulas::fake_quantize(device::widen(values.at[k]), step, known);
        values.at[k] = device::narrow<T>(result.value);
        flags.at[k] = result.inside;
      }
    }
    values.store(output + at[0]);
    if (inside) flags.store(inside + at[2]);
  }
};

/// It only moves bits, so one version serves each size of element.
template <class Bits>
struct Pass {
  static constexpr int width = device::pack_size<Bits>;
  template <int n>
  struct Read {
    Pack<Bits, n> values;
    Pack<std::uint8_t, n> flags;
  };

  Bits* output;
  const Bits* gradient;
  const std::uint8_t* inside;

  template <int n>
  BITGAUGE_HOST_DEVICE Read<n> read(const Places& at) const {
    return {Pack<Bits, n>::load(gradient + at[1]), Pack<std::uint8_t, n>::load(inside + at[2])};
  }

  template <int n>
  BITGAUGE_HOST_DEVICE void write(const Places& at, const Read<n>& read, bool) const {
    Pack<Bits, n> passed;
    BITGAUGE_UNROLL
    for (int k = 0; k < n; ++k) passed.at[k] = read.flags.at[k] != 0 ? read.values.at[k] : 0;
    passed.store(output + at[0]);
  }
};

template <class T, Rounding rounding>
void quantize(const device::Queue& queue, const StridedLoop& loop, const DeviceQuantizer& quantizer,
              const T* input, T* output, std::uint8_t* inside) {
  const auto grid = formulas::grid_of<T>(rounding, quantizer.levels, quantizer.axis.has_value());
  const bool aligned = is_aligned(output) && is_aligned(input) && is_aligned(inside, device::pack_size<T>);
  for_each_element(queue, loop, aligned, Quantize<T, rounding>{output, input, inside, quantizer, grid});
}

template <class Bits>
void pass(const device::Queue& queue, const TensorView& gradient, const TensorView& inside,
          const MutableTensorView& output) {
  const StridedLoop loop(output.shape, std::array{output.strides, gradient.strides, inside.strides,
                                                  channel_strides(output.shape, std::nullopt)});
  const bool aligned =
      is_aligned(output.data) && is_aligned(gradient.data) && is_aligned(inside.data, Pass<Bits>::width);
  for_each_element(queue, loop, aligned,
                   Pass<Bits>{output.as<Bits>(), gradient.as<Bits>(), inside.as<std::uint8_t>()});
}

}  // namespace

void fake_quantize(const device::Queue& queue, const TensorView& input, const DeviceQuantizer& quantizer,
                   const MutableTensorView& output, const std::optional<MutableTensorView>& inside) {
  const StridedLoop loop(input.shape,
                         std::array{output.strides, input.strides, inside.value_or(output).strides,
                                    channel_strides(input.shape, quantizer.axis)});
  device::with_float_type(input.dtype, [&]<class T>(std::type_identity<T>) {
    const auto run = quantizer.rounding == Rounding::then_shift     ? quantize<T, Rounding::then_shift>
                     : quantizer.rounding == Rounding::multiply_add ? quantize<T, Rounding::multiply_add>
                                                                    : quantize<T, Rounding::divide>;
    run(queue, loop, quantizer, input.as<T>(), output.as<T>(), inside ? inside->as<std::uint8_t>() : nullptr);
  });
}

void pass_inside(const device::Queue& queue, const TensorView& gradient, const TensorView& inside,
                 const MutableTensorView& output) {
  const std::size_t size = size_of(gradient.dtype);
  const auto run = size == 2 ? pass<std::uint16_t> : size == 4 ? pass<std::uint32_t> : pass<std::uint64_t>;
  run(queue, gradient, inside, output);
}

}  // namespace bitgauge::kernels
