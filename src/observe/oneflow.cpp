#include "observe/oneflow.h"

#include "core/fail.h"
#include "kernels/queue_for_floats.h"
#include "observe/checks.h"
#include "observe/cuda/updates.h"
#include "observe/qparams.h"

namespace bitgauge::observe::oneflow {
namespace {

using formulas::oneflow::Mode;

template <class RangeOf>
void write_each(std::int64_t channels, const RangeOf& range_of, Format format, bool half_away,
                const MutableTensorView& scale, const MutableTensorView& zero_point) {
  const auto scales = elements<float>(scale, "scale", channels);
  const auto zero_points = elements<float>(zero_point, "zero_point", channels);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto chosen = formulas::oneflow::parameters(range_of(channel), format.mode, format.bits, half_away);
    scales[channel] = chosen.scale;
    zero_points[channel] = static_cast<float>(chosen.zero_point);
  }
}

}  // namespace

Format::Format(std::string_view formula, std::int64_t bits, std::string_view scheme)
    : mode(formula == "cambricon" ? Mode::cambricon
           : scheme == "affine"   ? Mode::affine
                                  : Mode::symmetric),
      bits(static_cast<int>(bits)) {
  if (formula != "google" && formula != "cambricon") {
    fail<ValueError>(R"(quantization_formula must be "google" or "cambricon", but is {})", quote(formula));
  }
  if (scheme != "symmetric" && scheme != "affine") {
    fail<ValueError>(R"(quantization_scheme must be "symmetric" or "affine", but is {})", quote(scheme));
  }
  if (bits < 2 || bits > 8) fail<ValueError>("quantization_bit must be from 2 to 8, but is {}", bits);
}

void update(const RunningRange& state, const kernels::Extremes& batch, Format format, double momentum) {
  check_share(momentum, "momentum");
  update_with(state, {&batch, 1}, [&](formulas::Interval running, formulas::Interval range) {
    return formulas::oneflow::average(running, formulas::oneflow::tracked(range, format.mode),
                                      static_cast<float>(momentum));
  });
}

void write_moving_qparams(const RunningRange& state, Format format, const MutableTensorView& scale,
                          const MutableTensorView& zero_point) {
  state.require_on({});
  write_each(state.channels(), [&](auto channel) { return state[channel]; }, format, true, scale, zero_point);
}

void write_batch_qparams(std::span<const kernels::Extremes> batch, Format format,
                         const MutableTensorView& scale, const MutableTensorView& zero_point) {
  const auto range_of = [&](std::int64_t channel) { return tracked_range(batch[channel], format); };
  write_each(std::ssize(batch), range_of, format, false, scale, zero_point);
}

void observe_moving(const RunningRange& state, const std::optional<TensorView>& batch,
                    const std::optional<Deadline>& deadline, Format format, double momentum,
                    const MutableTensorView& scale, const MutableTensorView& zero_point,
                    const Executor& executor) {
  const Device where = batch ? batch->device : state.device;
  const auto queue = device::Queue::find(where, executor, "observe");
  state.require_on(where);
  kernels::Switch in_time;
  if (deadline) {
    in_time = {kernels::Switch::Kind::step,
               elements<std::int64_t>(deadline->step, "current_train_step", 1, where).data(),
               deadline->last_step};
  }
  if (!queue) {
    if (batch && in_time.on()) update(state, kernels::find_extremes(*batch, executor), format, momentum);
    return write_moving_qparams(state, format, scale, zero_point);
  }
  check_share(momentum, "momentum");
  state.require_channels(batch ? channel_count(*batch, std::nullopt, "observe") : 1);
  const auto found =
      batch ? kernels::scan_parts(*queue, *batch, std::nullopt, in_time) : kernels::PartialExtremes{1};
  cuda::update_moving(*queue, state, found, format, static_cast<float>(momentum),
                      elements<float>(scale, "scale", 1, where).data(),
                      elements<float>(zero_point, "zero_point", 1, where).data());
}

void observe_batch(const TensorView& batch, std::optional<std::int64_t> axis, Format format,
                   const MutableTensorView& scale, const MutableTensorView& zero_point,
                   const Executor& executor) {
  const auto queue = kernels::queue_for_floats(batch, executor, "observe");
  if (!queue) return write_batch_qparams(measure(batch, axis, executor), format, scale, zero_point);
  const auto found = kernels::scan_parts(*queue, batch, resolve_axis(batch, axis, "observe"));
  cuda::write_batch_qparams(*queue, found, format,
                            elements<float>(scale, "scale", found.channels, batch.device).data(),
                            elements<float>(zero_point, "zero_point", found.channels, batch.device).data());
}

void fake_quantize(const TensorView& input, Format format, const TensorView& scale,
                   const TensorView& zero_point, const MutableTensorView& output, const Executor& executor) {
  const std::int64_t channels = scale.size();
  Quantizer quantizer{formulas::Rounding::divide, formulas::oneflow::levels(format.mode, format.bits),
                      std::nullopt, scale, zero_point};
  if (channels != 1) quantizer.axis = 0;
  if (format.mode != Mode::affine) quantizer.zero_point.reset();
  std::vector<float> powers;
  device::Buffer<float> device_powers;
  if (format.mode == Mode::cambricon) {
    const auto queue = device::Queue::find(input.device, executor, "fake_quantize");
    const auto exponents = elements<float>(scale, "scale", {}, input.device);
    if (queue) {
      device_powers = cuda::powers_of_two(*queue, exponents);
    } else {
      for (const float exponent : exponents) powers.push_back(formulas::oneflow::power_of_two(exponent));
    }
    quantizer.scale.data = queue ? device_powers.get() : powers.data();
  }
  observe::fake_quantize(input, quantizer, output, std::nullopt, executor);
}

}  // namespace bitgauge::observe::oneflow
