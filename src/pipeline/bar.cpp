#include "pipeline/bar.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/option.h"
#include "pipeline/options.h"
#include "report/verdict_words.h"

namespace bitgauge::pipeline {
namespace {

/// A rare sample can hold most of the error, so a verdict may seem clear too soon. Calibration has saved the
/// time of these by leaving them out.
constexpr std::int64_t fewest_unseen_samples = 128;
/// A verdict that is still in doubt after so many samples is about a model that is at its bar.
constexpr std::int64_t most_samples_in_doubt = 256;
/// Signal-to-noise has settled long before. Accuracy has not, so it takes every unseen sample.
constexpr std::int64_t most_sqnr_samples = 256;
/// A sample that takes dozens of steps tells as much as several plain ones, and costs as much.
constexpr std::int64_t worth_of_steps = 4;
/// A metric brings its own samples, but the search needs some to find the layers at fault.
constexpr std::int64_t fewest_budget_samples = 8;
/// Where the size was chosen, the check only reports. Each token is an answer, so a long text may count as
/// several.
constexpr std::int64_t tokens_of_a_sample = 64;

}  // namespace

evaluation::Effort effort_for(const QuantizeOptions& options, const data::Dataset& dataset) {
  const std::int64_t worth = dataset.driver() != nullptr ? worth_of_steps : 1;
  const Budget& budget = options.budget;
  const std::int64_t least = std::max(options.verify, has_limit(budget) ? fewest_budget_samples : 0);
  const bool wants_certainty = mends(options) && !budget.max_drop;
  std::int64_t unseen = mends(options) ? fewest_unseen_samples / worth : 0;
  if (budget.min_sqnr) unseen = most_sqnr_samples / worth;
  if (!budget.labels.empty()) unseen = std::numeric_limits<std::int64_t>::max();
  return {.least = least,
          .unseen = unseen,
          .most = wants_certainty ? std::max(least, most_samples_in_doubt / worth) : least,
          .gives_up = mends(options),
          .tokens = chooses_size(options) ? least * tokens_of_a_sample : 0};
}

void give_up(const Comparison& comparison, const Budget& budget) {
  const std::string failure = report::failure_text(comparison);
  if (has_limit(budget) && failure.empty())
    fail("the budget cannot be judged: no output is a tensor with a finite value on its samples");
  if (has_limit(budget)) fail("the budget cannot be met: even with only one layer in 8 bits, {}", failure);
  fail<NoModelPasses>(
      "no quantized model passes the check: even with only one layer in 8 bits, {}; if that is the wrong way "
      "to judge it, give {} or {}, and to have the model anyway, {} weights",
      failure, option("output_kinds"), option("min_sqnr"), option("mode"));
}

BudgetSummary summarise_budget(const Comparison& comparison, const std::optional<SearchSummary>& search,
                               const Budget& budget) {
  using Kind = SearchSummary::Change::Kind;

  BudgetSummary result{.trials = 1};
  if (budget.min_sqnr || !budget.metric) {
    result.samples = comparison.samples;
    if (!comparison.outputs.empty())
      result.sqnr = std::ranges::min(comparison.outputs, {}, &OutputNoise::sqnr).sqnr;
  }
  if (comparison.drop) result.drop = comparison.drop->value;
  if (!search) return result;
  result.trials += search->trials;
  for (const SearchSummary::Change& change : search->changes) {
    if (change.kind >= Kind::dynamic)
      (change.kind == Kind::dynamic ? result.made_dynamic : result.made_float).push_back(change.layer);
  }
  return result;
}

}  // namespace bitgauge::pipeline
