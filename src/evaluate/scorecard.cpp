#include "evaluate/scorecard.h"

#include <algorithm>
#include <cmath>

#include "evaluate/bars.h"

namespace bitgauge::evaluation {
namespace {

using enum OutputKind;

/// The distance of a sample whose output has another shape, or new NaNs: as much noise as signal.
constexpr double ruined = 1;
/// A model that is nearly always sure has all its divergence in one or two tokens, and a few samples would
/// blame layers by chance. Softer scores let every token count.
constexpr float strain_temperature = 2;

/// An output that is one sample for the whole batch stands for each of its rows.
std::vector<const Sample*> row_of(std::span<const Samples> outputs, std::size_t row) {
  std::vector<const Sample*> samples;
  for (const Samples& output : outputs)
    samples.push_back(&output.list[std::min(row, output.list.size() - 1)]);
  return samples;
}

double sqnr_bar(OutputKind kind) { return kind == sound ? bars::sound_sqnr : bars::sqnr; }

Measure with_bar(Measure measure, double bar) {
  measure.bar = bar;
  return measure;
}

void add_worst_channel(std::vector<Measure>& measures, const NoiseMeter& meter, double bar,
                       std::int64_t first = 0) {
  if (const auto channel = meter.worst_channel(first))
    measures.push_back({Quantity::worst_channel, channel->sqnr, bar - bars::part_allowance});
}

/// `judge` is the one that the measure may be from.
std::optional<double> working_bar(Quantity quantity, const Judge* judge) {
  if (quantity == Quantity::sqnr) return bars::working::sqnr;
  if (quantity == Quantity::other_shape) return bars::working::most_lost;
  if (quantity == Quantity::worst_sample || quantity == Quantity::worst_channel) return std::nullopt;
  return judge->working_bar(quantity);
}

}  // namespace

Scorecard::Scorecard(const Meanings& meanings, const Budget& budget, std::span<const std::int64_t> labels,
                     bool size_was_chosen)
    : meanings_(meanings),
      budget_(budget),
      size_was_chosen_(size_was_chosen && !budget.min_sqnr && !budget.max_drop),
      top1_(labels) {
  for (std::size_t index = 0; index < meanings.names.size(); ++index) outputs_.push_back(fresh(index));
}

Scorecard::Output Scorecard::fresh(std::size_t index) const {
  const Reading& reading = meanings_.readings[index];
  Output output{.meter = NoiseMeter(meanings_.baselines[index])};
  if (reading.kind == classes || reading.kind == tokens) output.judge = judge_scores(index, reading);
  if (reading.kind == labels) output.judge = judge_labels(index, reading);
  if (reading.kind == embeddings) output.judge = judge_embeddings(index, reading);
  if (reading.boxes) output.judge = judge_detections(*reading.boxes);
  return output;
}

bool Scorecard::goes_by_noise(std::size_t index) const {
  const OutputKind kind = meanings_.readings[index].kind;
  return budget_.min_sqnr || kind == mask || kind == image || kind == sound || kind == signal;
}

double Scorecard::tolerance(std::size_t index) const {
  if (goes_by_noise(index) || !outputs_[index].judge)
    return std::pow(10, -budget_.min_sqnr.value_or(sqnr_bar(meanings_.readings[index].kind)) / 10);
  return outputs_[index].judge->tolerance();
}

double Scorecard::measure(std::size_t index, Output& output, std::span<const Samples> expected,
                          std::span<const Samples> actual, const data::Batch& batch,
                          const data::Transcript* transcript, bool for_strain_only) const {
  const OutputKind kind = meanings_.readings[index].kind;
  if (kind == ignored) return 0;
  const bool by_noise = goes_by_noise(index);
  const std::size_t rows = expected[index].list.size();
  Tally distances;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::vector<const Sample*> theirs = row_of(expected, row);
    const std::vector<const Sample*> ours = row_of(actual, row);
    const bool fits = theirs[index]->shape == ours[index]->shape && actual[index].list.size() == rows;
    const bool may_differ = kind == detections && !by_noise;
    output.other_shapes.add(!fits && !may_differ);
    double distance = fits || may_differ ? 0 : ruined;
    if (fits && (by_noise || !for_strain_only)) {
      const std::int64_t before = output.meter.non_finite();
      const double noise = output.meter.add(*theirs[index], *ours[index]);
      distance = output.meter.non_finite() > before ? ruined : by_noise ? noise : 0;
    }
    if (output.judge && (fits || kind == detections) && !(by_noise && for_strain_only)) {
      const double judged = output.judge->add({theirs, ours, index == 0 ? transcript : nullptr});
      if (!by_noise) distance += judged;
    }
    distances.add(distance);
    if (distance > output.worst_distance && row < batch.indices.size()) {
      output.worst_distance = distance;
      output.worst_sample = {batch.indices[row], row < batch.files.size() ? batch.files[row] : ""};
    }
  }
  return distances.mean();
}

double Scorecard::add(const Run& expected, std::span<const Tensor> actual,
                      const data::Transcript* transcript) {
  const std::vector<Samples> theirs = meanings_.cut(expected);
  const std::vector<Samples> ours = meanings_.cut({expected.batch, actual});
  samples_ += expected.batch.samples;
  if (!outputs_.empty()) top1_.add(theirs[0], ours[0], expected.batch);
  double total = 0;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    const double distance = measure(index, outputs_[index], theirs, ours, expected.batch, transcript, false);
    total += distance / tolerance(index);
  }
  return total;
}

double Scorecard::strain(const Run& expected, std::span<const Tensor> actual) const {
  const std::vector<Samples> theirs = meanings_.cut(expected);
  const std::vector<Samples> ours = meanings_.cut({expected.batch, actual});
  double total = 0;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    Output scratch = fresh(index);
    if (const Reading& reading = meanings_.readings[index];
        reading.kind == tokens && samples_ > 0 && tolerance(index) <= bars::least_token_divergence)
      scratch.judge = judge_scores(index, reading, strain_temperature);
    total += measure(index, scratch, theirs, ours, expected.batch, nullptr, true) / tolerance(index);
  }
  return total;
}

std::vector<Measure> Scorecard::measures(std::size_t index) const {
  const Reading& reading = meanings_.readings[index];
  const auto& [judge, meter, other_shapes, worst_distance, worst_sample] = outputs_[index];
  std::vector<Measure> list = judge ? judge->measures() : std::vector<Measure>();
  const auto add_noise = [&](double bar) {
    list.insert(list.begin(),
                {with_bar(meter.overall(), bar), with_bar(meter.worst_sample(), bar - bars::part_allowance)});
  };
  // With no confident box in any sample, the candidates are all that there is to go by.
  const auto has_boxes = [&](const Output& output) {
    const Reading& theirs = meanings_.readings[&output - outputs_.data()];
    return theirs.boxes && !output.judge->measures().empty();
  };
  const bool is_judged =
      reading.kind == detections ? std::ranges::any_of(outputs_, has_boxes) : !list.empty();
  if (!meter.is_empty()) {
    if (!is_judged) {
      add_noise(sqnr_bar(reading.kind));
      if (reading.kind == signal || reading.kind == image) add_worst_channel(list, meter, bars::sqnr);
    } else if (reading.needs_numbers) {
      list.push_back(with_bar(meter.overall(), bars::numbers_sqnr));
      add_worst_channel(list, meter, bars::numbers_sqnr);
    } else if (reading.kind == embeddings) {
      list.push_back(with_bar(meter.overall(), bars::embeddings_sqnr));
    } else if (const auto& boxes = reading.boxes;
               boxes && boxes->boxes == boxes->scores && !boxes->label_field) {
      // What follows the scores, such as key points or the weights of masks.
      add_worst_channel(list, meter, bars::sqnr, boxes->first_score + boxes->score_count);
    }
  }
  if (other_shapes.hits > 0) list.push_back({Quantity::other_shape, other_shapes.value(), bars::other_shape});

  if (size_was_chosen_) {
    for (Measure& measure : list) measure.bar = working_bar(measure.quantity, judge.get());
  } else if (budget_.min_sqnr || budget_.max_drop) {
    if (budget_.min_sqnr && !meter.is_empty()) {
      std::erase_if(list, [](const Measure& each) {
        return each.quantity == Quantity::sqnr || each.quantity == Quantity::worst_sample;
      });
    }
    for (Measure& measure : list) {
      if (measure.quantity != Quantity::other_shape || !budget_.min_sqnr) measure.bar.reset();
    }
    if (budget_.min_sqnr && !meter.is_empty()) add_noise(*budget_.min_sqnr);
  }
  if (meter.non_finite() > 0)
    list.push_back({Quantity::non_finite, static_cast<double>(meter.non_finite()), 0});
  return list;
}

Comparison Scorecard::comparison() const {
  Comparison comparison{.samples = samples_, .size_was_chosen = size_was_chosen_};
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    const NoiseMeter& meter = outputs_[index].meter;
    const OutputKind kind = meanings_.readings[index].kind;
    OutputNoise output{meanings_.names[index],
                       meter.is_empty() ? 0 : meter.overall().value,
                       meter.worst_channel(),
                       meter.cosine(),
                       kind,
                       measures(index),
                       outputs_[index].worst_sample};
    if (meter.is_empty() && output.measures.empty()) continue;
    if (index == 0) top1_.report(comparison);
    if (index == 0 && outputs_[0].judge) outputs_[0].judge->report(comparison);
    const auto agreement = std::ranges::find(output.measures, Quantity::agreement, &Measure::quantity);
    if (index == 0 && kind == tokens && agreement != output.measures.end())
      comparison.top1_agreement = agreement->value;
    comparison.outputs.push_back(std::move(output));
  }
  if (budget_.max_drop && !budget_.metric) comparison.drop = with_bar(top1_.drop(), *budget_.max_drop);
  return comparison;
}

}  // namespace bitgauge::evaluation
