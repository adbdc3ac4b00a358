#include "quantize/compare.h"

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "engine/session.h"
#include "quantize/noise.h"
#include "quantize/pass.h"

namespace bitgauge::pipeline {
namespace {

using engine::Session;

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

/// Counts top-1 matches, for a model whose first output has a row of class scores for each sample.
struct Top1 {
  std::int64_t samples = 0;
  std::int64_t agreeing = 0;
  std::int64_t float_right = 0;
  std::int64_t int8_right = 0;

  void add(const Values& reference, const Values& quantized, const data::Batch& batch,
           std::span<const std::int64_t> labels) {
    const Dims& shape = reference.shape;
    const std::int64_t classes = std::ssize(reference.values) / batch.samples;
    const bool scores = !shape.empty() && shape == quantized.shape && classes > 1 &&
                        std::ranges::count(shape, classes) > 0 &&
                        (shape[0] == batch.samples || shape.size() == batch.samples);
    if (!scores) {
      if (!labels.empty())
        fail(
            "--labels needs a first output with one row of class scores for each sample, but its shape is {}",
            to_string(shape));
      return;
    }
    for (std::int64_t row = 0; row < batch.samples; ++row) {
      const auto choice = [&](const Values& output) {
        const auto values = std::span(output.values).subspan(row * classes, classes);
        return std::ranges::max_element(values) - values.begin();
      };
      ++samples;
      agreeing += choice(reference) == choice(quantized);
      if (labels.empty()) continue;
      const std::int64_t label = labels[batch.indices[row]];
      if (label < 0 || label >= classes)
        fail("--labels gives class {}, but the model has classes 0 to {}", label, classes - 1);
      float_right += choice(reference) == label;
      int8_right += choice(quantized) == label;
    }
  }
};

void judge_noise(const NoiseMeter& meter, const std::string& name, Comparison& comparison,
                 std::vector<std::string>& warnings) {
  const std::string output = "output " + quote(name);
  if (meter.mismatched_batches() > 0) {
    warnings.push_back(
        fmt::format("{} has different shapes in the two models for {} batch(es), which its figures leave out",
                    output, meter.mismatched_batches()));
  }
  if (meter.non_finite() > 0) {
    warnings.push_back(fmt::format("{} has {} NaN or infinite values that the float model does not give",
                                   output, meter.non_finite()));
  }
  const std::optional<OutputNoise> noise = meter.result(name);
  if (!noise) {
    warnings.push_back(output + " has no finite values to compare");
    return;
  }
  comparison.outputs.push_back(*noise);
  if (noise->sqnr < noisy_output) {
    warnings.push_back(
        fmt::format("{} is noisy, at {:.1f} dB; check the preprocessing, try another --method, or --exclude "
                    "sensitive nodes",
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
  comparison.simulated = options.target == Target::tensorrt ||
                         (options.target == Target::vnni && !engine::host_has_exact_dot_products());
  const Session reference(options.float_model, {options.threads}, quote(options.float_model.string()));
  const Session quantized(options.int8_model, {options.threads}, options.int8_name);
  std::optional<Session> simulated;
  if (comparison.simulated)
    simulated.emplace(options.int8_model, engine::SessionOptions{options.threads, false}, options.int8_name);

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

  std::vector<NoiseMeter> meters(names.size());
  Top1 top1;
  data::Batch first;
  Pass{dataset, options.samples}.run("comparing", options.progress, [&](data::Batch& batch) {
    const auto expected = reference.run(batch.inputs).outputs;
    const auto actual = (simulated ? *simulated : quantized).run(batch.inputs).outputs;
    for (std::size_t index = 0; index < names.size(); ++index) {
      const Values theirs(expected[index], batch.samples, batch.rows);
      const Values ours(actual[counterpart(index)], batch.samples, batch.rows);
      meters[index].add(theirs, ours);
      if (index == 0) top1.add(theirs, ours, batch, options.labels);
    }
    if (first.inputs.empty()) first = std::move(batch);
  });

  for (std::size_t index = 0; index < names.size(); ++index)
    judge_noise(meters[index], names[index], comparison, warnings);
  if (top1.samples == options.samples) {
    const auto share = [&](std::int64_t count) {
      return static_cast<double>(count) / static_cast<double>(top1.samples);
    };
    comparison.top1_agreement = share(top1.agreeing);
    if (!options.labels.empty()) {
      comparison.float_accuracy = share(top1.float_right);
      comparison.int8_accuracy = share(top1.int8_right);
    }
  }

  comparison.batch = first.rows;
  std::tie(comparison.float_time, comparison.int8_time) =
      time_both(reference, quantized, first, options.progress);
  if (comparison.int8_time > comparison.float_time && options.target != Target::tensorrt) {
    warnings.push_back(
        fmt::format("the INT8 model is slower on this host, {:.3g} ms against {:.3g}; small or thin layers "
                    "gain less than converting costs",
                    comparison.int8_time.count(), comparison.float_time.count()));
  }
  return comparison;
}

}  // namespace bitgauge::pipeline
