// Which layers to step down, for the least loss of speed and size. Harms are taken to add up.
#pragma once

#include <vector>

#include "search/sites.h"

namespace bitgauge::search {

/// A rung for each unit.
using Rungs = std::vector<recipe::Rung>;

class Ladder {
 public:
  /// `sites` must outlive it.
  Ladder(const Sites& sites, BySource harms);

  Rungs top() const;
  /// The cheapest that it finds with no more than this harm. At the least, one layer keeps integer weights or
  /// arithmetic.
  Rungs descend_to(double harm) const;

  /// The most exact that it finds whose weights take no more than this share of further bytes.
  Rungs lowest_within(double growth) const;

  double harm_of(const Rungs& rungs) const;
  double growth_of(const Rungs& rungs) const;
  /// As a share of the time of the top rungs. Bytes count as time too.
  double cost_of(const Rungs& rungs) const;
  /// The share of the top rungs' harm that comes from a unit's weights, and from the activations that it
  /// rounds.
  double share_of(std::size_t unit) const;

 private:
  /// Some units go down to one rung, or to the next that they can have.
  struct Move {
    std::vector<std::size_t> units;
    recipe::Rung rung;
  };

  double activation_harm(std::size_t activation, const Rungs& rungs) const;
  double weight_harm(std::size_t unit, recipe::Rung rung) const;
  double cost_of(std::size_t unit, recipe::Rung rung) const;
  void apply(const Move& move, Rungs& rungs) const;
  /// The harm that it would take away, and what it would cost. `rungs` are left as they were.
  std::pair<double, double> weigh(const Move& move, Rungs& rungs) const;
  Rungs after(const std::vector<const Move*>& moves) const;

  const Sites& sites_;
  BySource harms_;
  double time_ = 1;
  double bytes_ = 1;
  /// All the way down, each the best of those that were left.
  std::vector<Move> path_;
};

}  // namespace bitgauge::search
