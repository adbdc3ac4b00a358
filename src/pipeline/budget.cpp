#include "pipeline/budget.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "pipeline/trials.h"
#include "plan/constants.h"
#include "plan/rules.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {
namespace {

using calibration::announce;
using recipe::Rung;
using PlanOptions = plan::Options;

/// Nodes that are quantized together or not at all: one, or all that read a table.
struct Layer {
  std::vector<std::string> nodes;
  /// The one of them that is static and could be dynamic; may be empty.
  std::string product;
};

std::vector<Layer> list_layers(const plan::Evidence& evidence, const PlanOptions& options) {
  using Kind = targets::Step::Kind;
  const recipe::Recipe recipe = plan::choose_rungs(evidence, options);
  const targets::Rescaled rescaled(evidence.prepared, recipe);
  const targets::Layout layout = lay_out(rescaled, recipe);
  std::vector<Layer> layers;
  std::map<const ir::Value*, std::size_t> by_table;
  for (const targets::Step& step : layout.steps) {
    if (step.kind == Kind::combination || step.kind == Kind::mapping || step.kind == Kind::movement) continue;
    std::size_t index = layers.size();
    if (step.table != nullptr) index = by_table.try_emplace(step.table, index).first->second;
    Layer& layer = index < layers.size() ? layers[index] : layers.emplace_back();
    layer.nodes.push_back(step.node->name);
    if (step.kind == Kind::product &&
        plan::step_down(*step.node, options, {Rung::dynamic_ranges, ""}).rung == Rung::dynamic_ranges)
      layer.product = step.node->name;
  }
  return layers;
}

/// One change to one layer, and how much noise it takes away.
struct Move {
  std::vector<std::string> nodes;
  Rung rung;
  double saving = 0;
};

PlanOptions with(PlanOptions plan, std::span<const Move> moves) {
  for (const Move& move : moves) {
    for (const std::string& node : move.nodes)
      plan.limits[node] = {move.rung, move.rung == Rung::floating ? "the budget needs it in float"
                                                                  : "the budget needs a dynamic range"};
  }
  return plan;
}

/// Runs each layer alone in integers. Returns every useful move to dynamic, then every move to float, each
/// kind with the greatest saving first.
std::vector<Move> rank(Trials& trials, const PlanOptions& plan, std::span<const Layer> layers,
                       const Progress& progress) {
  std::vector<Move> moves;
  for (const auto& layer : layers) moves.push_back({layer.nodes, Rung::floating});
  const PlanOptions all_float = with(plan, moves);
  const auto alone = [&](std::size_t index, std::string_view stage) {
    announce(progress, stage, static_cast<std::int64_t>(index), std::ssize(layers));
    PlanOptions one = all_float;
    for (const std::string& node : layers[index].nodes) one.limits.erase(node);
    return one;
  };
  double total = 0;
  for (std::size_t index = 0; index < layers.size(); ++index)
    total += moves[index].saving = trials.noise(alone(index, "ranking layers"));

  for (std::size_t index = 0; index < layers.size(); ++index) {
    // Even all together, the layers under a quarter of the mean cause little.
    const double fixed = moves[index].saving;
    if (layers[index].product.empty() || fixed < total / static_cast<double>(4 * layers.size())) continue;
    Move move{{layers[index].product}, Rung::dynamic_ranges};
    const double dynamic = trials.noise(with(alone(index, "trying dynamic ranges"), {&move, 1}));
    if (dynamic >= plan::constants::dynamic_share * fixed) continue;
    moves[index].saving = dynamic;
    move.saving = fixed - dynamic;
    moves.push_back(std::move(move));
  }
  std::ranges::stable_sort(moves, {}, [](const Move& move) { return std::pair(move.rung, -move.saving); });
  return moves;
}

bool meets(const BudgetSummary& figures, const Budget& budget) {
  return (!budget.min_sqnr || figures.sqnr >= budget.min_sqnr) &&
         (!budget.max_drop || figures.drop <= budget.max_drop);
}

[[noreturn]] void give_up(const BudgetSummary& figures, const Budget& budget, const std::string& state) {
  std::vector<std::string> misses;
  if (budget.min_sqnr && figures.sqnr < budget.min_sqnr)
    misses.push_back(
        fmt::format("gives {:.1f} dB for --min-sqnr {}", figures.sqnr.value_or(0), *budget.min_sqnr));
  if (budget.max_drop && figures.drop > budget.max_drop)
    misses.push_back(
        fmt::format("loses {:.3g} for --max-drop {}", figures.drop.value_or(0), *budget.max_drop));
  fail("the budget cannot be met: even with {} in INT8, the model {}", state, fmt::join(misses, " and "));
}

class Search {
 public:
  Search(const BudgetTask& task, const PlanOptions& plan)
      : options_(task.options), plan_(plan), trials_(task) {}

  /// The moves to make; `figures` are then theirs.
  std::vector<Move> run(std::span<const Layer> layers) {
    if (suffices({})) return {};
    if (layers.empty()) give_up(last_, options_.budget, "no layer");
    std::vector<Move> moves = rank(trials_, plan_, layers, options_.progress);
    const std::string quietest =
        fmt::format("only its quietest layer, {},", quote(moves.back().nodes.back()));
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
    BudgetSummary result = last_met_;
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
    for (std::ptrdiff_t at = last; at >= 0 && at > last - most_tries && moves[at].rung == Rung::floating;
         --at) {
      std::vector<Move> fewer = moves;
      fewer.erase(fewer.begin() + at);
      if (suffices(fewer)) moves = std::move(fewer);
    }
  }

  const QuantizeOptions& options_;
  const PlanOptions& plan_;
  Trials trials_;
  BudgetSummary last_;
  BudgetSummary last_met_;
};

}  // namespace

BudgetSummary meet_budget(const BudgetTask& task, PlanOptions& plan) {
  const std::vector<Layer> layers = list_layers(task.evidence, plan);
  Search search(task, plan);
  const std::vector<Move> moves = search.run(layers);
  BudgetSummary summary = search.figures();
  plan = with(plan, moves);
  for (const Move& move : moves) {
    for (const std::string& node : move.nodes) {
      if (plan.limits.at(node).rung == move.rung)
        (move.rung == Rung::dynamic_ranges ? summary.made_dynamic : summary.made_float).push_back(node);
    }
  }
  return summary;
}

}  // namespace bitgauge::pipeline
