#include "quantize/options.h"

#include <cmath>

#include "core/fail.h"
#include "graph/prepare.h"
#include "observe/range_search.h"
#include "quantize/budget.h"
#include "quantize/calibration.h"

namespace bitgauge::pipeline {
namespace {

void check(const Budget& budget, bool has_data) {
  if (!std::isfinite(budget.min_sqnr.value_or(0)))
    fail<ValueError>("--min-sqnr must be a number of decibels, but is {}", budget.min_sqnr.value_or(0));
  if (const double drop = budget.max_drop.value_or(0); !std::isfinite(drop) || drop < 0)
    fail<ValueError>("--max-drop must be at least 0, but is {}", drop);
  if (budget.metric && !budget.labels.empty()) fail<ValueError>("give --labels or a metric, not both");
  const bool measurable = budget.metric || !budget.labels.empty();
  if (budget.max_drop && !measurable) fail<ValueError>("--max-drop needs --labels");
  if (!budget.max_drop && measurable)
    fail<ValueError>("{} needs --max-drop", budget.metric ? "a metric" : "--labels");
  if (has_limit(budget) && !has_data) fail<ValueError>("a budget needs --data to judge on");
}

}  // namespace

void check(const QuantizeOptions& options, bool has_data) {
  check_counts(options.data, options.threads);
  if (options.mode == Mode::dynamic) {
    if (!options.statistics.empty()) fail<ValueError>("--mode dynamic takes no --stats");
    if (options.target == Target::tensorrt) fail<ValueError>("TensorRT has no --mode dynamic");
  } else if (!has_data && options.statistics.empty()) {
    fail<ValueError>("quantize needs --data or --stats, or else --mode dynamic");
  }
  observe::check(range_options(options));
  if (options.verify < 0) fail<ValueError>("--verify must be at least 0, but is {}", options.verify);
  check(options.budget, has_data);
}

graph::PlanOptions prepare_with_exclusions(graph::Model& model, const QuantizeOptions& options,
                                           std::vector<std::string>& warnings) {
  graph::PlanOptions result{
      options.target, {options.exclude.begin(), options.exclude.end()}, false, options.mode == Mode::dynamic};
  const std::set<std::string> never_there = graph::unmatched_exclusions(model, result.exclude);
  graph::prepare(model);
  for (const std::string& word : graph::unmatched_exclusions(model, result.exclude)) {
    if (!never_there.contains(word)) {
      warnings.push_back(fmt::format(
          "--exclude {} has no effect: it was folded into a weight or layer, so exclude that layer",
          quote(word)));
    } else if (graph::is_operator_type(word)) {
      warnings.push_back(
          fmt::format("--exclude {} has no effect: the model has no such operator", quote(word)));
    } else {
      fail<ValueError>("--exclude {} is neither a node of {} nor an operator type", quote(word),
                       quote(options.model.string()));
    }
  }
  return result;
}

}  // namespace bitgauge::pipeline
