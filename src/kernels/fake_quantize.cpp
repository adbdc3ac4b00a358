#include "kernels/fake_quantize.h"

#include <array>
#include <vector>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "device/upload.h"
#include "kernels/channels.h"
#include "kernels/cuda/fake_quantize.h"
#include "kernels/prefetch.h"
#include "kernels/queue_for_floats.h"
#include "kernels/staged_run.h"

#ifndef BITGAUGE_KERNELS_FAKE_QUANTIZE_ONCE
#define BITGAUGE_KERNELS_FAKE_QUANTIZE_ONCE
namespace bitgauge {
namespace {

template <class T>
struct DenseRun {
  const T* input;
  T* output;
  std::uint8_t* inside;  // May be null.
  std::int64_t count;
  const Accumulate<T>* scale;
  const Accumulate<T>* inverse;
  const Accumulate<T>* zero_point;
  /// Whether those three advance with the values, as they do when the channels are innermost.
  bool channel_for_each_value;
};

}  // namespace
}  // namespace bitgauge
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fake_quantize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::HWY_NAMESPACE {
namespace {

using formulas::Rounding;
using kernels::prefetch_ahead;

/// Calls `step(index, count...)` for each vector. Only the last, if it is partial, has a count.
/// `streams` are the arrays that the steps walk through.
template <class Step, class... T>
HWY_INLINE void for_each_vector(std::int64_t size, std::int64_t lanes, const Step& step,
                                const T*... streams) {
  std::int64_t index = 0;
  for (; index + 4 * lanes <= size; index += 4 * lanes) {
    (prefetch_ahead(streams + index, 4 * lanes), ...);
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) step(index + k * lanes);
  }
  for (; index + lanes <= size; index += lanes) step(index);
  if (index < size) step(index, static_cast<std::size_t>(size - index));
}

template <class T>
void quantize_scalars(const DenseRun<T>& run, const formulas::Grid<Accumulate<T>>& grid) {
  for (std::int64_t index = 0; index < run.count; ++index) {
    const std::int64_t channel = run.channel_for_each_value ? index : 0;
    const formulas::Step step(run.scale[channel], run.zero_point[channel]);
    const auto result = formulas::fake_quantize(static_cast<Accumulate<T>>(run.input[index]), step, grid);
    run.output[index] = T(result.value);
    if (run.inside) run.inside[index] = result.inside;
  }
}

// The arguments are copies, since for all that the compiler knows a store of bytes might change the
// originals.
template <Rounding rounding, bool channel_for_each_value, class T>
void quantize_vectors(const DenseRun<T> run, const formulas::Grid<Accumulate<T>> grid) {
  const hn::ScalableTag<Accumulate<T>> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::Rebind<std::uint8_t, decltype(d)> d8;
  const auto lowest = hn::Set(d, grid.lowest);
  const auto highest = hn::Set(d, grid.highest);
  auto scale = hn::Set(d, *run.scale);
  auto inverse = hn::Set(d, *run.inverse);
  auto zero_point = hn::Set(d, *run.zero_point);

  const auto step = [&](std::int64_t index, auto... count) HWY_ATTR __attribute__((always_inline)) {
    if constexpr (channel_for_each_value) {
      scale = load_wide(d, run.scale + index, count...);
      inverse = load_wide(d, run.inverse + index, count...);
      zero_point = load_wide(d, run.zero_point + index, count...);
    }
    const auto x = load_wide(d, run.input + index, count...);
    const auto level = rounding == Rounding::then_shift
                           ? hn::Add(hn::Round(hn::Mul(x, inverse)), zero_point)
                           : hn::Add(hn::Round(hn::Add(hn::Div(x, scale), zero_point)), hn::Zero(d));
    const auto clamped = hn::IfThenElse(hn::Gt(level, lowest), hn::Min(level, highest), lowest);
    auto value = hn::Mul(hn::Sub(clamped, zero_point), scale);
    if constexpr (std::is_same_v<T, double>) {
      if (grid.through_float32)
        value = hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<float, decltype(d)>(), value));
    }
    store_narrow(value, d, run.output + index, count...);
    if (run.inside == nullptr) return;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(du, hn::Eq(level, clamped)), hn::Set(du, 1));
    store_narrow(hn::TruncateTo(d8, ones), d8, run.inside + index, count...);
  };
  if (run.inside == nullptr) return for_each_vector(run.count, hn::Lanes(d), step, run.input, run.output);
  for_each_vector(run.count, hn::Lanes(d), step, run.input, run.output, run.inside);
}

// Vectors do the common cases. A float zero point needs float64 and a true FMA, and few grids reach the
// limit.
template <class T>
void quantize_run(const DenseRun<T>& run, const formulas::Grid<Accumulate<T>>& grid, bool within_limit) {
  if (within_limit && grid.rounding == Rounding::then_shift) {
    return run.channel_for_each_value ? quantize_vectors<Rounding::then_shift, true>(run, grid)
                                      : quantize_vectors<Rounding::then_shift, false>(run, grid);
  }
  if (within_limit && grid.rounding == Rounding::divide && !run.channel_for_each_value) {
    return quantize_vectors<Rounding::divide, false>(run, grid);
  }
  quantize_scalars(run, grid);
}

// It only moves bits, so one version serves each size of element.
template <class Bits>
void pass_run(const Bits* gradient, const std::uint8_t* inside, Bits* output, std::int64_t size) {
  const hn::ScalableTag<Bits> d;
  const auto step = [=](std::int64_t index, auto... count) HWY_ATTR {
    const auto outside = hn::Eq(load_wide(d, inside + index, count...), hn::Zero(d));
    store_narrow(hn::IfThenZeroElse(outside, load_wide(d, gradient + index, count...)), d, output + index,
                 count...);
  };
  for_each_vector(size, hn::Lanes(d), step, gradient, inside, output);
}

}  // namespace
}  // namespace bitgauge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge {
namespace {

using kernels::Staged;

constexpr std::int64_t grain = 1 << 14;

template <class T>
void quantize(const TensorView& input, const kernels::FakeQuantizeOptions& options,
              const MutableTensorView& output, const std::optional<MutableTensorView>& inside,
              const Executor& executor) {
  HWY_EXPORT_T(runs, quantize_run<T>);
  const std::size_t channels = options.scales.size();
  std::vector<Accumulate<T>> table(3 * channels);
  const auto grid = formulas::grid_of<T>(options.rounding, options.levels, options.axis.has_value());
  bool within_limit = true;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const Accumulate<T> zero_point = options.zero_points[channel];
    within_limit &=
        std::max(zero_point - grid.lowest, grid.highest - zero_point) * options.scales[channel] <= grid.limit;
    table[channel] = options.scales[channel];
    table[channels + channel] = 1 / options.scales[channel];
    table[2 * channels + channel] = zero_point;
  }

  const StridedLoop loop(input.shape,
                         std::array{output.strides, input.strides, inside.value_or(output).strides,
                                    kernels::channel_strides(input.shape, options.axis)});

  parallel_parts(
      executor, loop.size(), part_count(executor, loop.size(), grain), [&](auto, auto begin, auto end) {
        kernels::for_each_piece(loop, 3, begin, end, [&](const auto& offset_of, std::int64_t count) {
          Staged to(output.as<T>() + offset_of(0), count, loop.run_stride(0));
          Staged from(input.as<T>() + offset_of(1), count, loop.run_stride(1));
          Staged flags(inside ? inside->as<std::uint8_t>() + offset_of(2) : nullptr, count,
                       inside ? loop.run_stride(2) : 1);
          const Accumulate<T>* const entry = &table[offset_of(3)];
          const DenseRun<T> run{from.get(), to.get(),         flags.get(),          count,
                                entry,      entry + channels, entry + 2 * channels, loop.run_stride(3) != 0};
          HWY_DYNAMIC_DISPATCH_T(runs)(run, grid, within_limit);
        });
      });
}

template <class Bits>
void pass(const TensorView& gradient, const TensorView& inside, const MutableTensorView& output,
          const Executor& executor) {
  HWY_EXPORT_T(runs, pass_run<Bits>);
  const StridedLoop loop(output.shape, std::array{output.strides, gradient.strides, inside.strides});
  parallel_parts(
      executor, loop.size(), part_count(executor, loop.size(), 2 * grain), [&](auto, auto begin, auto end) {
        kernels::for_each_piece(loop, 3, begin, end, [&](const auto& offset_of, std::int64_t count) {
          Staged to(output.as<Bits>() + offset_of(0), count, loop.run_stride(0));
          Staged from(gradient.as<Bits>() + offset_of(1), count, loop.run_stride(1));
          Staged flags(inside.as<std::uint8_t>() + offset_of(2), count, loop.run_stride(2));
          HWY_DYNAMIC_DISPATCH_T(runs)(from.get(), flags.get(), to.get(), count);
        });
      });
}

void require_like(const TensorView& tensor, const TensorView& input, DType dtype) {
  device::require_same(tensor.device, input.device, "fake_quantize: the output or its mask");
  if (tensor.dtype != dtype) {
    fail<TypeError>("fake_quantize: needs a {} tensor, but got {}", name_of(dtype), name_of(tensor.dtype));
  }
  if (tensor.shape != input.shape) {
    fail<ValueError>("fake_quantize: needs shape {}, but got {}", to_string(input.shape),
                     to_string(tensor.shape));
  }
}

}  // namespace

void kernels::check_outputs(const TensorView& input, const TensorView& output,
                            const std::optional<TensorView>& inside) {
  require_like(output, input, input.dtype);
  if (inside) require_like(*inside, input, DType::boolean);
}

void kernels::fake_quantize(const TensorView& input, const FakeQuantizeOptions& options,
                            const MutableTensorView& output, const std::optional<MutableTensorView>& inside,
                            const Executor& executor) {
  const auto queue = queue_for_floats(input, executor, "fake_quantize");
  check_outputs(input, output, inside);
  if (queue) {
    std::vector<float> numbers(options.scales.begin(), options.scales.end());
    numbers.insert(numbers.end(), options.zero_points.begin(), options.zero_points.end());
    const auto table = device::upload<float>(*queue, numbers);
    const DeviceQuantizer quantizer{
        options.rounding, options.levels, options.axis, table.get(), table.get() + options.scales.size(),
        DType::float32};
    return fake_quantize(*queue, input, quantizer, output, inside);
  }
  dispatch_float(input.dtype, "fake_quantize", [&]<class T>(std::type_identity<T>) {
    quantize<T>(input, options, output, inside, executor);
  });
}

void kernels::pass_inside(const TensorView& gradient, const TensorView& inside,
                          const MutableTensorView& output, const Executor& executor) {
  const auto queue = queue_for_floats(gradient, executor, "fake_quantize");
  check_outputs(gradient, output, inside);
  if (queue) return pass_inside(*queue, gradient, inside, output);
  dispatch_float(gradient.dtype, "fake_quantize", [&]<class T>(std::type_identity<T>) {
    pass<hwy::UnsignedFromSize<sizeof(T)>>(gradient, inside, output, executor);
  });
}

}  // namespace bitgauge
#endif
