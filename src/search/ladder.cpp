#include "search/ladder.h"

#include <algorithm>
#include <set>

#include "search/constants.h"

namespace bitgauge::search {
namespace {

using namespace constants;
using recipe::Rung;
using Kind = Source::Kind;

/// So many of the moves that were taken are looked at again.
constexpr std::size_t most_reviewed = 256;

double added_bytes(const Unit& unit, Rung rung) {
  return rung == Rung::floating ? (sizeof(float) - 1) * unit.weights : 0;
}

double time_of(const Unit& unit, Rung rung) {
  const bool in_integers = rung <= Rung::dynamic_ranges;
  const int passes = rung == Rung::static_ranges ? 1 : 2;
  return unit.work * (in_integers ? integer_time : 1) + passes * value_time * unit.values;
}

}  // namespace

Ladder::Ladder(const Sites& sites, BySource harms) : sites_(sites), harms_(std::move(harms)) {
  std::vector<Move> moves;
  for (const Activation& activation : sites.activations) {
    if (activation.parameters && activation.may_be_dynamic)
      moves.push_back({activation.holders, Rung::dynamic_ranges});
    // Integer arithmetic may take coarser weights, so those that share one leave it together.
    std::set<std::size_t> units;
    for (const std::size_t holder : activation.holders)
      units.insert(sites.units[holder].tied.begin(), sites.units[holder].tied.end());
    moves.push_back({{units.begin(), units.end()}, Rung::weights});
  }
  for (std::size_t index = 0; index < sites.units.size(); ++index) {
    const Unit& unit = sites.units[index];
    time_ += time_of(unit, unit.rung);
    bytes_ += unit.weights;
    if (unit.weights == 0) continue;
    moves.push_back({unit.tied, Rung::weights});
    moves.push_back({unit.tied, Rung::floating});
  }

  // A move's worth changes only if one that shares a unit or an activation with it is taken.
  std::vector<std::vector<std::size_t>> moves_of(sites.units.size());
  Rungs rungs = top();
  std::vector<double> worths(moves.size());
  const auto review = [&](std::size_t move) {
    const auto [gain, cost] = weigh(moves[move], rungs);
    worths[move] = gain / std::max(cost, 1e-9);
  };
  for (std::size_t move = 0; move < moves.size(); ++move) {
    for (const std::size_t unit : moves[move].units) moves_of[unit].push_back(move);
    review(move);
  }
  const auto keeps_a_layer = [&](const Rungs& each) {
    for (std::size_t unit = 0; unit < each.size(); ++unit) {
      if (each[unit] != Rung::floating &&
          (sites.units[unit].weights > 0 || sites.units[unit].step->is_static_layer()))
        return true;
    }
    return false;
  };
  while (!moves.empty()) {
    const std::size_t best = std::ranges::max_element(worths) - worths.begin();
    if (!(worths[best] > 0)) break;
    Rungs next = rungs;
    apply(moves[best], next);
    worths[best] = 0;
    if (!keeps_a_layer(next)) continue;
    rungs = std::move(next);
    std::set<std::size_t> stale;
    for (const std::size_t unit : path_.emplace_back(moves[best]).units) {
      stale.insert(moves_of[unit].begin(), moves_of[unit].end());
      for (const std::size_t activation : sites.units[unit].activations) {
        for (const std::size_t holder : sites.activations[activation].holders)
          stale.insert(moves_of[holder].begin(), moves_of[holder].end());
      }
    }
    for (const std::size_t move : stale) review(move);
  }
}

Rungs Ladder::top() const {
  Rungs rungs;
  for (const Unit& unit : sites_.units) rungs.push_back(unit.rung);
  return rungs;
}

double Ladder::activation_harm(std::size_t activation, const Rungs& rungs) const {
  Rung highest = Rung::floating;
  for (const std::size_t holder : sites_.activations[activation].holders)
    highest = std::min(highest, rungs[holder]);
  if (highest > Rung::dynamic_ranges) return 0;
  const bool is_fixed = highest == Rung::static_ranges || !sites_.activations[activation].may_be_dynamic;
  return harms_[{is_fixed ? Kind::fixed_range : Kind::dynamic_range, activation}];
}

double Ladder::weight_harm(std::size_t unit, Rung rung) const {
  const std::array<int, 4>& limits = sites_.units[unit].limits;
  const double limit = limits[static_cast<int>(rung)];
  return limit == 0 ? 0 : harms_[{Kind::weights, unit}] * (limits[0] / limit) * (limits[0] / limit);
}

double Ladder::cost_of(std::size_t index, Rung rung) const {
  const Unit& unit = sites_.units[index];

  return (time_of(unit, rung) - time_of(unit, unit.rung)) / time_ +
         size_weight * added_bytes(unit, rung) / bytes_;
}

void Ladder::apply(const Move& move, Rungs& rungs) const {
  for (const std::size_t unit : move.units)
    rungs[unit] = std::max(rungs[unit], sites_.units[unit].nearest(move.rung));
}

std::pair<double, double> Ladder::weigh(const Move& move, Rungs& rungs) const {
  std::set<std::size_t> activations;
  Rungs before;
  for (const std::size_t unit : move.units) {
    activations.insert(sites_.units[unit].activations.begin(), sites_.units[unit].activations.end());
    before.push_back(rungs[unit]);
  }
  const auto sums = [&] {
    std::pair<double, double> sum;
    for (const std::size_t activation : activations) sum.first += activation_harm(activation, rungs);
    for (const std::size_t unit : move.units) {
      sum.first += weight_harm(unit, rungs[unit]);
      sum.second += cost_of(unit, rungs[unit]);
    }
    return sum;
  };
  const auto [old_harm, old_cost] = sums();
  apply(move, rungs);
  const auto [harm, cost] = sums();
  for (std::size_t at = 0; at < before.size(); ++at) rungs[move.units[at]] = before[at];
  return {old_harm - harm, cost - old_cost};
}

double Ladder::harm_of(const Rungs& rungs) const {
  double harm = 0;
  for (std::size_t activation = 0; activation < sites_.activations.size(); ++activation)
    harm += activation_harm(activation, rungs);
  for (std::size_t unit = 0; unit < rungs.size(); ++unit) harm += weight_harm(unit, rungs[unit]);
  return harm;
}

double Ladder::cost_of(const Rungs& rungs) const {
  double cost = 0;
  for (std::size_t unit = 0; unit < rungs.size(); ++unit) cost += cost_of(unit, rungs[unit]);
  return cost;
}

double Ladder::growth_of(const Rungs& rungs) const {
  double bytes = 0;
  for (std::size_t unit = 0; unit < rungs.size(); ++unit)
    bytes += added_bytes(sites_.units[unit], rungs[unit]);
  return bytes / bytes_;
}

double Ladder::share_of(std::size_t unit) const {
  const Rungs rungs = top();
  double harm = weight_harm(unit, rungs[unit]);
  for (const std::size_t activation : sites_.units[unit].activations)
    harm += activation_harm(activation, rungs) /
            static_cast<double>(sites_.activations[activation].holders.size());
  return harm / harm_of(rungs);
}

Rungs Ladder::after(const std::vector<const Move*>& moves) const {
  Rungs rungs = top();
  for (const Move* move : moves) apply(*move, rungs);
  return rungs;
}

Rungs Ladder::lowest_within(double growth) const {
  Rungs rungs = top();
  for (const Move& move : path_) {
    // A layer that cannot afford to be float can still leave its activations alone.
    for (const Rung rung : {move.rung, std::min(move.rung, Rung::weights)}) {
      Rungs next = rungs;
      apply({move.units, rung}, next);
      if (growth_of(next) <= growth) rungs = std::move(next);
    }
  }
  return rungs;
}

Rungs Ladder::descend_to(double harm) const {
  std::vector<const Move*> taken;
  Rungs rungs = top();
  double left = harm_of(rungs);
  for (const Move& move : path_) {
    if (left <= harm) break;
    apply(*taken.emplace_back(&move), rungs);
    left = harm_of(rungs);
  }
  // The last move may have taken away so much that earlier ones are needless. The least worthy go first.
  for (std::size_t at = taken.size(), reviewed = 0; at-- > 0 && reviewed++ < most_reviewed && left <= harm;) {
    std::vector<const Move*> fewer = taken;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(at));
    if (harm_of(after(fewer)) <= harm) taken = std::move(fewer);
  }
  return after(taken);
}

}  // namespace bitgauge::search
