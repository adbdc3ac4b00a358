#include "quantize/trials.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "graph/write_qdq.h"
#include "quantize/score.h"

namespace bitgauge::pipeline {
namespace {

constexpr std::int64_t ranking_samples = 4;

/// An output with new NaNs, or with another shape, counts as all noise.
std::vector<double> decibels(const Score& score) {
  std::vector<double> result;
  for (const NoiseMeter& meter : score.meters) {
    const std::optional<OutputNoise> noise = meter.result("");
    if (meter.non_finite() > 0 || meter.mismatched_batches() > 0) {
      result.push_back(0);
    } else if (noise) {
      result.push_back(noise->sqnr);
    }
  }
  if (result.empty()) fail("the budget cannot be judged: no output has a finite value on its samples");
  return result;
}

}  // namespace

Trials::Trials(const BudgetTask& task) : task_(task), store_(task.model) {
  const engine::Session reference = open_reference();
  const auto stream = task.samples.dataset.stream(task.samples.samples, task.samples.shard);
  for (std::int64_t samples = 0; samples < ranking_samples;) {
    std::optional<data::Batch> batch = stream->next();
    if (!batch) break;
    samples += batch->samples;
    std::vector<Tensor> expected = reference.run(batch->inputs).outputs;
    probes_.push_back({std::move(*batch), std::move(expected)});
  }
  if (probes_.empty()) {
    fail(
        "a budget is judged on samples that calibration does not see, so --data needs at least two batches; "
        "give more samples or a smaller --batch");
  }
  if (task.options.budget.metric) float_metric_ = metric(task.options.model);
}

engine::Session Trials::open_reference() const {
  return {task_.options.model, {task_.options.threads}, quote(task_.options.model.string())};
}

engine::Session Trials::open(const std::filesystem::path& path) const {
  return {
      path, {task_.options.threads, !needs_simulation(task_.options.target)}, "a trial of the INT8 model"};
}

double Trials::metric(const std::filesystem::path& path) const {
  const double value = task_.options.budget.metric(path);
  if (!std::isfinite(value) && !float_metric_)
    fail<ValueError>("the metric gave {} for the float model", value);
  return std::isnan(value) ? -HUGE_VAL : value;
}

std::filesystem::path Trials::write(const graph::PlanOptions& plan) {
  ++count_;
  graph::Model variant = task_.model;
  graph::write_qdq(variant, graph::make_plan(variant, plan, task_.calibration), task_.calibration);
  return store_.save(variant);
}

double Trials::noise(const graph::PlanOptions& plan) {
  const engine::Session session = open(write(plan));
  Score score(session, {});
  for (const auto& [batch, expected] : probes_) score.add(batch, expected, session.run(batch.inputs).outputs);
  double total = 0;
  for (const double sqnr : decibels(score)) total += std::pow(10, -sqnr / 10);
  return total;
}

BudgetSummary Trials::judge(const graph::PlanOptions& plan) {
  const std::filesystem::path path = write(plan);
  BudgetSummary result;
  if (float_metric_) result.drop = *float_metric_ - metric(path);
  if (!needs_unseen_samples(task_.options.budget)) return result;

  const engine::Session session = open(path);
  const engine::Session reference = open_reference();
  Score score(reference, task_.labels);
  const auto stream = task_.samples.dataset.stream(task_.samples.samples, task_.samples.shard);
  while (!task_.labels.empty() || score.samples < most_judged_samples) {
    const std::optional<data::Batch> batch = stream->next();
    if (!batch) break;
    announce(task_.options.progress, "judging the budget");
    score.add(*batch, reference.run(batch->inputs).outputs, session.run(batch->inputs).outputs);
  }
  result.samples = score.samples;
  result.sqnr = std::ranges::min(decibels(score));
  if (!task_.labels.empty())
    result.drop = score.top1.share(100 * (score.top1.float_right - score.top1.int8_right));
  return result;
}

}  // namespace bitgauge::pipeline
