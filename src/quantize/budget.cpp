#include "quantize/budget.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "quantize/trials.h"

namespace bitgauge::pipeline {
namespace {

using graph::Fallback;
using graph::PlanOptions;

/// A dynamic range costs a pass over the input in every run, so it must leave at most this share of the
/// noise.
constexpr double dynamic_share = 0.8;

/// One change to one layer, and how much noise it takes away.
struct Move {
  std::string layer;
  Fallback fallback;
  double saving;
};

PlanOptions with(PlanOptions plan, std::span<const Move> moves) {
  for (const Move& move : moves) plan.fallbacks[move.layer] = move.fallback;
  return plan;
}

/// Runs each layer alone in integers. Returns every useful move to dynamic, then every move to float, each
/// kind with the greatest saving first.
std::vector<Move> rank(Trials& trials, const PlanOptions& plan, std::span<const graph::Plan::Layer> layers,
                       const Progress& progress) {
  PlanOptions alone = plan;
  for (const auto& layer : layers) alone.fallbacks[layer.name] = Fallback::floating;
  std::vector<Move> moves;
  for (const auto& layer : layers) {
    announce(progress, "ranking layers", std::ssize(moves), std::ssize(layers));
    alone.fallbacks.erase(layer.name);
    moves.push_back({layer.name, Fallback::floating, trials.noise(alone)});
    alone.fallbacks[layer.name] = Fallback::floating;
  }

  // Even all together, the layers under a quarter of the mean cause little.
  double slight = 0;
  for (const Move& move : moves) slight += move.saving / static_cast<double>(4 * layers.size());
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const double fixed = moves[index].saving;
    if (!layers[index].has_dynamic_form || fixed < slight) continue;
    announce(progress, "trying dynamic ranges", static_cast<std::int64_t>(index), std::ssize(layers));
    alone.fallbacks[layers[index].name] = Fallback::dynamic;
    if (const double dynamic = trials.noise(alone); dynamic < dynamic_share * fixed) {
      moves[index].saving = dynamic;
      moves.push_back({layers[index].name, Fallback::dynamic, fixed - dynamic});
    }
    alone.fallbacks[layers[index].name] = Fallback::floating;
  }
  std::ranges::stable_sort(moves, {},
                           [](const Move& move) { return std::pair(move.fallback, -move.saving); });
  return moves;
}

bool meets(const BudgetSummary& figures, const Budget& budget) {
  return (!budget.min_sqnr || figures.sqnr >= budget.min_sqnr) &&
         (!budget.max_drop || figures.drop <= budget.max_drop);
}

[[noreturn]] void give_up(const BudgetSummary& figures, const Budget& budget, const std::string& layer) {
  std::vector<std::string> misses;
  if (budget.min_sqnr && figures.sqnr < budget.min_sqnr)
    misses.push_back(
        fmt::format("gives {:.1f} dB for --min-sqnr {}", figures.sqnr.value_or(0), *budget.min_sqnr));
  if (budget.max_drop && figures.drop > budget.max_drop)
    misses.push_back(
        fmt::format("loses {:.3g} for --max-drop {}", figures.drop.value_or(0), *budget.max_drop));
  fail("the budget cannot be met: even with only its quietest layer, {}, in INT8, the model {}", quote(layer),
       fmt::join(misses, " and "));
}

class Search {
 public:
  Search(const BudgetTask& task, const PlanOptions& plan)
      : options_(task.options), plan_(plan), trials_(task) {}

  /// The moves to make; `figures` are then theirs.
  std::vector<Move> run(std::span<const graph::Plan::Layer> layers) {
    if (suffices({}) || layers.empty()) return {};
    std::vector<Move> moves = rank(trials_, plan_, layers, options_.progress);
    const std::string quietest = moves.back().layer;
    moves.pop_back();

    // Most budgets need few moves, so the count doubles before it is bisected.
    std::size_t too_few = 0;
    std::size_t enough = std::min<std::size_t>(1, moves.size());
    while (!suffices(std::span(moves).first(enough))) {
      if (enough == moves.size()) give_up(last_, options_.budget, quietest);
      too_few = std::exchange(enough, std::min(2 * enough, moves.size()));
    }
    while (enough - too_few > 1) {
      const std::size_t middle = std::midpoint(too_few, enough);
      (suffices(std::span(moves).first(middle)) ? enough : too_few) = middle;
    }
    moves.resize(enough);
    prune(moves);
    return moves;
  }

  BudgetSummary figures() const {
    BudgetSummary result = last_met_.value_or(last_);
    result.trials = trials_.count();
    return result;
  }

 private:
  bool suffices(std::span<const Move> moves) {
    announce(options_.progress, "judging the budget");
    last_ = trials_.judge(with(plan_, moves));
    const bool met = meets(last_, options_.budget);
    if (met) last_met_ = last_;
    return met;
  }

  /// Errors do not quite add up, so a later move can make an earlier one needless. The last is known to be
  /// needed.
  void prune(std::vector<Move>& moves) {
    constexpr std::ptrdiff_t most_tries = 8;
    const std::ptrdiff_t last = std::ssize(moves) - 2;
    for (std::ptrdiff_t at = last;
         at >= 0 && at > last - most_tries && moves[at].fallback == Fallback::floating; --at) {
      std::vector<Move> fewer = moves;
      fewer.erase(fewer.begin() + at);
      if (suffices(fewer)) moves = std::move(fewer);
    }
  }

  const QuantizeOptions& options_;
  const PlanOptions& plan_;
  Trials trials_;
  BudgetSummary last_;
  std::optional<BudgetSummary> last_met_;
};

}  // namespace

BudgetSummary meet_budget(const BudgetTask& task, PlanOptions& plan) {
  const auto layers = graph::make_plan(task.model, plan, task.calibration).layers;
  Search search(task, plan);
  const std::vector<Move> moves = search.run(layers);
  BudgetSummary summary = search.figures();
  plan = with(plan, moves);
  for (const Move& move : moves) {
    if (plan.fallbacks.at(move.layer) != move.fallback) continue;
    (move.fallback == Fallback::dynamic ? summary.made_dynamic : summary.made_float).push_back(move.layer);
  }
  return summary;
}

}  // namespace bitgauge::pipeline
