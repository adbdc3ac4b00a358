#include "evaluate/meanings.h"

#include "core/dispatch.h"

namespace bitgauge::evaluation {

using enum OutputKind;

Meanings::Meanings(std::vector<std::string> inputs, std::vector<std::string> outputs, const Hints& known,
                   const OutputKinds& given, std::span<const Run> first)
    : input_names(std::move(inputs)), names(std::move(outputs)) {
  std::vector<Glimpse> glimpses;
  for (const std::string& name : names) {
    const auto hint = known.find(name);
    Glimpse& glimpse =
        glimpses.emplace_back(name, hints.emplace_back(hint != known.end() ? hint->second : Hint{}));
    if (hint == known.end()) glimpse.given = signal;
    if (const auto kind = given.find(name); kind != given.end()) glimpse.given = kind->second;
  }
  std::vector<std::vector<Samples>> runs;
  for (const Run& run : first) {
    for (std::size_t index = 0; const Samples& output : runs.emplace_back(cut(run))) {
      Glimpse& glimpse = glimpses[index++];
      glimpse.is_float = is_float(output.dtype);
      for (const Sample& sample : output.list) glimpse.samples.push_back(&sample);
    }
  }
  readings = read_outputs(glimpses);
  for (std::size_t index = 0; index < names.size(); ++index) {
    Reading& reading = readings[index];
    reading.is_chosen_from = hints[index].is_chosen_from;
    if (reading.kind == sound) {
      reading.axis = 2;
      for (std::vector<Samples>& run : runs) run[index].listen();
    }
    const bool are_scores = reading.kind == classes || reading.kind == tokens;
    const bool are_logits = reading.scores == Reading::Scores::logits;
    baselines.emplace_back(Baseline::Form{reading.axis, are_scores && are_logits && !reading.needs_numbers,
                                          reading.kind == mask || !are_logits},
                           glimpses[index].samples);
  }
}

std::vector<Samples> Meanings::cut(const Run& run) const {
  std::vector<Samples> outputs;
  outputs.reserve(hints.size());
  for (std::size_t index = 0; const Hint& hint : hints) {
    outputs.emplace_back(run.outputs[index], run.batch, hint.channels_first,
                         data::Padding(hint.mask, input_names, run.batch.inputs));
    if (index < readings.size() && readings[index].kind == sound) outputs.back().listen();
    ++index;
  }
  return outputs;
}

}  // namespace bitgauge::evaluation
