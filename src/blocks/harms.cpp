#include "blocks/harms.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "core/parallel.h"
#include "core/thread_executor.h"
#include "ir/files.h"
#include "runtime/inputs.h"

namespace bitgauge::blocks {
namespace {

using runtime::Session;

/// The multiplications that one unit's trial may take, unless one sample takes more.
constexpr double trial_work = 5e10;
constexpr std::int64_t most_trial_samples = 32;

/// The constants that a unit's nodes read, by their names.
std::map<std::string, std::pair<Dims, formats::FilterLayout>> constants_of(const Unit& unit) {
  std::map<std::string, std::pair<Dims, formats::FilterLayout>> constants{
      {unit.value->name, {unit.constant().shape, unit.layout}}};
  for (const ir::Weight& layer : unit.layers)
    constants[layer.value().name] = {layer.constant().shape, layer.layout};
  return constants;
}

/// The float model, in which a run can replace any unit. It has one thread, and the trials share the cores.
Session open_with_inputs(const ir::Model& given, std::span<const Unit> units) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it is changed through its values.
  ir::Model model = given;
  for (const Unit& unit : units) {
    for (const auto& [name, form] : constants_of(unit)) {
      ir::Value& value = *model.find(name);
      if (!value.constant) continue;
      value.graph = &model.main();
      model.main().inputs.push_back({.value = &value, .preset = std::exchange(value.constant, std::nullopt)});
    }
  }
  return {model, {.threads = 1, .scores_in_maps = true}, name_of(given)};
}

}  // namespace

std::vector<double> measure_harms(const RoundingTask& task, std::span<const Unit> units,
                                  std::int64_t rounded_on, const evaluation::Original& original) {
  double work = 1;
  for (const Unit& unit : units) work += unit.work / static_cast<double>(rounded_on);
  std::deque<data::Batch> batches;
  task.samples->for_each_batch(std::llround(std::clamp<double>(trial_work / work, 1, most_trial_samples)),
                               [&](data::Batch& batch) { batches.push_back(std::move(batch)); });

  const Session session = open_with_inputs(task.model, units);
  const data::Driver* const driver = task.samples->driver();
  const auto outputs_for = [&](const data::Batch& batch, std::span<const Session::Replacement> replacements) {
    const auto step = [&](std::span<const Tensor> inputs) {
      return session.run(runtime::views_of(inputs), replacements).outputs;
    };
    return drive(driver, batch.inputs, step, data::Extent::at_once);
  };
  std::deque<std::vector<Tensor>> outputs;
  std::vector<evaluation::Run> runs;
  runs.reserve(batches.size());
  for (const data::Batch& batch : batches)
    runs.push_back({batch, outputs.emplace_back(outputs_for(batch, {}))});
  const evaluation::Meanings meanings(driver != nullptr ? std::vector<std::string>() : session.input_names(),
                                      driver != nullptr ? driver->output_names() : session.output_names(),
                                      original.hints, original.kinds, runs);
  const Budget none;
  evaluation::Scorecard card(meanings, none, {});
  for (const evaluation::Run& run : runs)
    card.add(run, run.outputs);  // The bars depend on how sure the model is.

  std::vector<double> harms(units.size());
  const auto try_unit = [&](std::size_t index) {
    std::deque<Floats> weights;
    std::vector<Session::Replacement> replacements;
    for (const auto& [name, form] : constants_of(units[index])) {
      const Floats& weight = weights.emplace_back(floats_of(units[index], form.first, form.second));
      replacements.push_back({name, {weight.values.data(), DType::float32, weight.shape}});
    }
    for (const evaluation::Run& run : runs)
      harms[index] += card.strain(run, outputs_for(run.batch, replacements));
  };
  const ThreadExecutor executor(task.threads);
  for (std::int64_t first = 0; first < std::ssize(units); first += executor.concurrency()) {
    calibration::announce(task.progress, "measuring each layer's harm", first, std::ssize(units));
    parallel_for(executor, std::min<std::int64_t>(executor.concurrency(), std::ssize(units) - first),
                 [&](std::int64_t index) { try_unit(first + index); });
  }
  return harms;
}

}  // namespace bitgauge::blocks
