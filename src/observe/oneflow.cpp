#include "observe/oneflow.h"

#include "core/fail.h"
#include "observe/checks.h"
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
  write_each(state.channels(), [&](auto channel) { return state[channel]; }, format, true, scale, zero_point);
}

void write_batch_qparams(std::span<const kernels::Extremes> batch, Format format,
                         const MutableTensorView& scale, const MutableTensorView& zero_point) {
  const auto range_of = [&](std::int64_t channel) {
    if (batch[channel].empty()) return formulas::Interval{};
    return formulas::oneflow::tracked(interval_of(batch[channel]), format.mode);
  };
  write_each(std::ssize(batch), range_of, format, false, scale, zero_point);
}

void fake_quantize(const TensorView& input, Format format, const TensorView& scale,
                   const TensorView& zero_point, const MutableTensorView& output, const Executor& executor) {
  const std::int64_t channels = scale.size();
  Quantizer quantizer{formulas::Rounding::divide, formulas::oneflow::levels(format.mode, format.bits),
                      std::nullopt, scale, zero_point};
  if (channels != 1) quantizer.axis = 0;
  std::vector<float> zeros;
  if (format.mode != Mode::affine) {
    zeros.resize(channels);
    quantizer.zero_point = {zeros.data(), DType::float32, {channels}};
  }
  std::vector<float> powers;
  if (format.mode == Mode::cambricon) {
    for (const float exponent : elements<float>(scale, "scale")) powers.push_back(std::exp2(exponent));
    quantizer.scale = {powers.data(), DType::float32, {channels}};
  }
  observe::fake_quantize(input, quantizer, output, std::nullopt, executor);
}

}  // namespace bitgauge::observe::oneflow
