#include "search/changes.h"

#include <algorithm>

#include "core/fail.h"

namespace bitgauge::search {

using recipe::Rung;
using Change = SearchSummary::Change;

std::vector<Change> list_changes(const Sites& sites, const Remedies& remedies, const Rungs& rungs) {
  const Ladder blame(sites, remedies.first_harms);
  std::vector<std::pair<double, Change>> changes;
  const auto add = [&](std::size_t unit, Change::Kind kind, const std::string& what) {
    const ir::Node& node = *sites.units[unit].step->node;
    const double share = blame.share_of(unit);
    const std::string amount =
        share < 0.001 ? "under 0.1" : fmt::format("about {:.{}f}", 100 * share, share < 0.1 ? 1 : 0);
    changes.emplace_back(-share, Change{node.name, node.op_type, kind,
                                        fmt::format("it caused {}% of the error{}", amount, what)});
  };
  for (const Source& source : remedies.ranges) {
    const Activation& activation = sites.activations[source.index];
    const auto is_static = [&](std::size_t unit) { return rungs[unit] == Rung::static_ranges; };
    if (const auto holder = std::ranges::find_if(activation.holders, is_static);
        holder != activation.holders.end()) {
      add(*holder, Change::Kind::range,
          fmt::format(", and less with {:.2g} times the range for tensor {}", source.stretch,
                      quote(activation.tensor->name)));
    }
  }
  for (std::size_t unit = 0; unit < rungs.size(); ++unit) {
    const Unit& each = sites.units[unit];
    if (rungs[unit] != Rung::floating && remedies.compensations.contains(unit))
      add(unit, Change::Kind::compensated, "");
    if (rungs[unit] == each.rung || (each.weights == 0 && !each.step->is_static_layer())) continue;
    add(unit,
        rungs[unit] == Rung::dynamic_ranges ? Change::Kind::dynamic
        : rungs[unit] == Rung::weights      ? Change::Kind::weights
                                            : Change::Kind::floating,
        "");
  }
  std::ranges::stable_sort(changes, {},
                           [](const auto& each) { return std::pair(each.second.kind, each.first); });
  std::vector<Change> list;
  list.reserve(changes.size());
  for (auto& [share, change] : changes) list.push_back(std::move(change));
  return list;
}

}  // namespace bitgauge::search
