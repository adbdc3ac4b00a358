#include "search/remedies.h"

#include <algorithm>
#include <numeric>

#include "evaluate/verdict.h"
#include "search/blame.h"
#include "search/compensation.h"
#include "search/constants.h"
#include "search/ranges.h"

namespace bitgauge::search {
namespace {

using Kind = Source::Kind;

double sum_of(const BySource& harms, Kind kind) {
  const std::vector<double>& list = harms.lists[static_cast<int>(kind)];
  return std::accumulate(list.begin(), list.end(), 0.0);
}

}  // namespace

Remedies::Remedies(const Task& task, const targets::Rescaled& rescaled, const targets::Layout& layout,
                   Sites& sites)
    : harms(guess_harms(sites)), harms_without_ranges(harms), first_harms(harms) {
  const std::int64_t samples = std::clamp(task.samples, constants::fewest_samples, constants::most_samples);
  const std::int64_t sources = std::ssize(sites.units) + std::ssize(sites.activations);
  // A few probes for groups of sources say more than one for each alone.
  const std::int64_t probes = 3 * constants::blame_passes * samples / std::max<std::int64_t>(sources, 1);
  std::optional<Simulation> simulation;
  BySource noise(sites);
  try {
    simulation.emplace(rescaled.model, layout, sites, task.check, task.threads);
    noise = simulation->survey(std::min(probes, samples / constants::fewest_runs));
  } catch (const Error&) {
    // A Scan needs shapes that are not known behind a tap. The trials still find a model that passes.
    for (Unit& unit : sites.units) unit.work = unit.weights;
    return;
  }
  const std::int64_t runs = std::max(samples / simulation->probe_samples(), constants::fewest_runs);
  const double excess = std::max(evaluation::excess(task.first, evaluation::Outlook::plain), 1.0);
  harms = first_harms =
      find_harms(*simulation, sites, noise, constants::blame_passes * runs, excess, task.progress);

  const double allowed = (sum_of(harms, Kind::fixed_range) + sum_of(harms, Kind::weights)) / excess;
  if (task.seen && sum_of(harms, Kind::weights) > constants::least_weight_harm * allowed) {
    compensations = compensate({*simulation, sites, calibration::Masks(rescaled.model), task.check,
                                *task.seen, task.holds_out, task.threads, task.progress},
                               harms);
  }
  harms_without_ranges = harms;
  ranges =
      find_better_ranges(*simulation, sites, harms, allowed, constants::range_passes * runs, task.progress);
}

}  // namespace bitgauge::search
