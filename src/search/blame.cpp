#include "search/blame.h"

#include <algorithm>
#include <cmath>

#include "calibrate/pass.h"

namespace bitgauge::search {
namespace {

using Kind = Source::Kind;
constexpr std::array kinds{Kind::fixed_range, Kind::dynamic_range, Kind::weights};

/// Every source keeps this share of the mean harm. The probes are few, and one that showed nothing on them
/// must still be within the ladder's reach.
constexpr double least_share = 1e-3;
/// A group with less than this share of the harm that is allowed is not worth a closer look.
constexpr double negligible = 0.01;

struct Group {
  std::span<const Source> sources;
  double harm = 0;
};

}  // namespace

BySource find_harms(Simulation& simulation, const Sites& sites, const BySource& noise, std::int64_t runs,
                    double excess, const Progress& progress) {
  std::array<std::vector<Source>, kinds.size()> families;
  std::int64_t count = 0;
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    families[index] = sources_of(sites, kinds[index]);
    std::ranges::stable_sort(families[index], {}, [&](const Source& source) { return noise[source]; });
    count += std::ssize(families[index]);
  }
  std::int64_t done = 0;
  const auto measure = [&](std::span<const Source> sources) {
    calibration::announce(progress, "finding the layers at fault", done,
                          std::max(done, std::min(runs, count)));
    ++done;
    const double harm = simulation.harm(sources);
    return Group{sources, std::isfinite(harm) ? harm : 1e30};
  };

  std::vector<Group> groups;
  double total = 0;
  for (const std::span<const Source> family : families) {
    const std::int64_t size = std::ssize(family);
    const std::int64_t parts =
        count <= runs ? size : std::min(size, std::max<std::int64_t>(size * runs / count / 3, 1));
    for (std::int64_t part = 0; part < parts; ++part) {
      const std::int64_t first = part * size / parts;
      total += groups.emplace_back(measure(family.subspan(first, (part + 1) * size / parts - first))).harm;
    }
  }
  // Beyond what is allowed, more harm makes no difference to what becomes of a source.
  const double allowed = total / excess;
  const auto interest = [&](const Group& group) {
    return group.harm < negligible * allowed
               ? 0
               : std::min(group.harm, allowed) * std::sqrt(group.sources.size() - 1);
  };
  while (done + 2 <= runs && !groups.empty()) {
    Group& group = *std::ranges::max_element(groups, {}, interest);
    if (interest(group) == 0) break;
    const std::span<const Source> sources = group.sources;
    group = measure(sources.first(sources.size() / 2));
    groups.push_back(measure(sources.subspan(sources.size() / 2)));
  }

  BySource harms(sites);
  const double least = total > 0 ? least_share * std::min(total, allowed) / static_cast<double>(count) : 1;
  for (const auto& [sources, harm] : groups) {
    double sum = 0;
    for (const Source& source : sources) sum += noise[source];
    for (const Source& source : sources)
      harms[source] =
          least + harm * (sum > 0 ? noise[source] / sum : 1 / static_cast<double>(sources.size()));
  }
  return harms;
}

BySource guess_harms(const Sites& sites) {
  BySource harms(sites);
  for (const Kind kind : kinds) {
    for (const Source& source : sources_of(sites, kind)) harms[source] = kind == Kind::fixed_range ? 2 : 1;
  }
  return harms;
}

}  // namespace bitgauge::search
