#include "search/ranges.h"

#include <algorithm>

#include "calibrate/pass.h"
#include "search/constants.h"

namespace bitgauge::search {

std::vector<Source> find_better_ranges(Simulation& simulation, const Sites& sites, BySource& harms,
                                       double allowed, std::int64_t runs, const Progress& progress) {
  std::vector<Source> sources = sources_of(sites, Source::Kind::fixed_range);
  std::ranges::stable_sort(sources, std::greater(), [&](const Source& source) { return harms[source]; });
  std::int64_t done = 0;
  const auto measure = [&](std::span<Source> group, double stretch) {
    calibration::announce(progress, "trying other ranges", done, std::max(done, runs));
    ++done;
    std::vector<Source> trial(group.begin(), group.end());
    for (Source& source : trial) source.stretch *= stretch;
    return simulation.harm(trial);
  };
  const auto improve = [&](std::span<Source> group, std::initializer_list<double> stretches) {
    double harm = measure(group, 1);
    for (const double stretch : stretches) {
      bool has_helped = false;
      while (done < runs) {
        const double found = measure(group, stretch);
        if (!(found < constants::range_gain * harm)) break;
        for (Source& source : group) {
          source.stretch *= stretch;
          harms[source] *= found / harm;
        }
        harm = found;
        has_helped = true;
      }
      if (has_helped) return;
    }
  };

  // All at once, and then one by one. Those that do too much harm alone would drown out the others. Narrowing
  // all at once gains on a few probes what it loses on the rare samples that it clips.
  const auto bearable =
      std::ranges::find_if(sources, [&](const Source& source) { return harms[source] < allowed; });
  if (sources.end() - bearable > 1) improve({bearable, sources.end()}, {constants::wider});
  for (Source& source : sources) {
    if (done + 3 > runs || harms[source] < constants::least_range_harm * allowed) break;
    improve({&source, 1}, {constants::wider, constants::narrower});
  }
  std::erase_if(sources, [](const Source& source) { return source.stretch == 1; });
  return sources;
}

}  // namespace bitgauge::search
