#include "evaluate/compare.h"

#include <algorithm>
#include <utility>

#include "calibrate/pass.h"
#include "core/fail.h"
#include "data/text.h"
#include "evaluate/score.h"
#include "runtime/session.h"
#include "targets/target.h"

namespace bitgauge::evaluation {
namespace {

using calibration::announce;
using runtime::Session;

/// Below this, the noise has over a sixth of the signal's amplitude.
constexpr double noisy_output = 15;
/// A channel that was wiped out has 0 dB.
constexpr double lost_channel = 3;

/// Times both models in turn on one batch, so that a drift in the machine's speed falls on both.
std::pair<Milliseconds, Milliseconds> time_both(const Session& first, const Session& second,
                                                const data::Batch& batch, const Progress& progress) {
  constexpr std::size_t fewest_rounds = 5;
  constexpr std::size_t most_rounds = 200;
  constexpr Milliseconds budget(500);
  second.run(batch.inputs);  // It is cold if another session gave the outputs.
  std::array<std::vector<Milliseconds>, 2> times;
  for (Milliseconds spent{};
       times[0].size() < fewest_rounds || (spent < budget && times[0].size() < most_rounds);) {
    announce(progress, "timing");
    spent += times[0].emplace_back(first.run(batch.inputs).time);
    spent += times[1].emplace_back(second.run(batch.inputs).time);
  }
  for (auto& each : times) std::ranges::sort(each);
  return {times[0][times[0].size() / 2], times[1][times[1].size() / 2]};
}

void judge_noise(const NoiseMeter& meter, const std::string& name, Comparison& comparison,
                 std::vector<std::string>& warnings) {
  const std::string output = "output " + quote(name);
  const std::optional<OutputNoise> noise = meter.result(name);
  if (meter.mismatched_batches() > 0 && !noise) {
    warnings.push_back(
        output +
        " has different shapes in the two models, so its error is not measured; the model draws "
        "random numbers, or layers decide that shape and need --exclude");
    return;
  }
  if (meter.mismatched_batches() > 0) {
    warnings.push_back(
        fmt::format("{} has different shapes in the two models for {} batch(es), which its figures leave out",
                    output, meter.mismatched_batches()));
  }
  if (meter.non_finite() > 0) {
    warnings.push_back(fmt::format("{} has {} NaN or infinite values that the float model does not give",
                                   output, meter.non_finite()));
  }
  if (!noise) {
    warnings.push_back(output + " has no finite values to compare");
    return;
  }
  comparison.outputs.push_back(*noise);
  if (noise->sqnr < noisy_output) {
    warnings.push_back(
        fmt::format("{} is noisy, at {:.1f} dB; check the preprocessing, look with --report, or set a budget "
                    "with --min-sqnr",
                    output, noise->sqnr));
  } else if (noise->worst_channel && noise->worst_channel->sqnr < lost_channel) {
    const auto& [axis, index, sqnr] = *noise->worst_channel;
    warnings.push_back(fmt::format(
        "{} loses channel {} of axis {} in noise, at {:.1f} dB; if it matters, --exclude the last nodes",
        output, index, axis, sqnr));
  }
}

}  // namespace

Comparison compare(const data::Dataset& dataset, const CompareOptions& options,
                   std::vector<std::string>& warnings) {
  announce(options.progress, "loading both models");
  Comparison comparison{.samples = options.samples};
  const runtime::SessionOptions plain = reference_options(options.threads);
  const runtime::SessionOptions judging = judging_options(options.target, options.threads);
  comparison.simulated = !judging.integer_kernels;
  const Session reference(options.float_model, plain, quote(options.float_model.string()));
  const Session quantized(options.int8_model, plain, options.int8_name);
  std::optional<Session> simulated;
  if (comparison.simulated) simulated.emplace(options.int8_model, judging, options.int8_name);

  const std::vector<std::string>& names = reference.output_names();
  if (names.size() != quantized.output_names().size()) {
    fail("{} has {} outputs, but {} has {}", quote(options.float_model.string()), names.size(),
         options.int8_name, quantized.output_names().size());
  }
  // By name where the names agree, and otherwise by position.
  const auto counterpart = [&](std::size_t index) -> std::size_t {
    const auto& theirs = quantized.output_names();
    return std::ranges::is_permutation(names, theirs)
               ? std::ranges::find(theirs, names[index]) - theirs.begin()
               : index;
  };

  Score score(reference, options.order, options.labels);
  // Only a name tells class scores from hidden states.
  score.begins_with_logits = !names.empty() && options.order.is_last(names[0]) &&
                             data::letters_of(names[0]).find("logits") != std::string::npos;
  data::Batch first;
  calibration::Pass{dataset, options.samples}.run("comparing", options.progress, [&](data::Batch& batch) {
    std::vector<Tensor> given = (simulated ? *simulated : quantized).run(batch.inputs).outputs;
    std::vector<Tensor> actual(names.size());
    for (std::size_t index = 0; index < names.size(); ++index)
      actual[index] = std::move(given[counterpart(index)]);
    score.add(batch, reference.run(batch.inputs).outputs, actual);
    if (first.inputs.empty()) first = std::move(batch);
  });

  if (names.empty()) warnings.emplace_back("no output holds numbers, so the error is not measured");
  for (std::size_t index = 0; index < names.size(); ++index)
    judge_noise(score.meters[index], names[index], comparison, warnings);
  if (const Top1& top1 = score.top1; top1.samples == options.samples && score.meters[0].result(names[0])) {
    comparison.top1_agreement = top1.share(top1.agreeing);
    if (!options.labels.empty()) {
      comparison.float_accuracy = top1.share(top1.float_right);
      comparison.int8_accuracy = top1.share(top1.int8_right);
    }
  }

  comparison.batch = first.rows;
  std::tie(comparison.float_time, comparison.int8_time) =
      time_both(reference, quantized, first, options.progress);
  if (comparison.int8_time > comparison.float_time &&
      targets::get(options.target).abilities().is_onnx_runtime) {
    warnings.push_back(
        fmt::format("the INT8 model is slower on this host, {:.3g} ms against {:.3g}; `bitgauge profile "
                    "--layers` shows where",
                    comparison.int8_time.count(), comparison.float_time.count()));
  }
  return comparison;
}

}  // namespace bitgauge::evaluation
