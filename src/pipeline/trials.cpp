#include "pipeline/trials.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "evaluate/score.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {
namespace {

using namespace evaluation;
using calibration::Pass;

constexpr std::int64_t ranking_samples = 4;
/// Room for the class scores of some 8,000 ImageNet samples.
constexpr std::size_t most_kept_bytes = std::size_t{32} << 20;
constexpr std::string_view stage = "judging the budget";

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
  if (result.empty())
    fail("the budget cannot be judged: no output is a tensor with a finite value on its samples");
  return result;
}

}  // namespace

Trials::Trials(const BudgetTask& task)
    : task_(task), store_(task.evidence.prepared), order_(task.evidence.prepared) {
  const runtime::Session reference = open_reference();
  Pass pass = task.samples;
  pass.enough = ranking_samples;
  pass.run(stage, task.options.progress, [&](data::Batch& batch) {
    std::vector<Tensor> expected = reference.run(batch.inputs).outputs;
    probes_.push_back({std::move(batch), std::move(expected)});
  });
  if (probes_.empty()) {
    fail(
        "a budget is judged on samples that calibration does not see, so --data needs at least two batches; "
        "give more samples or a smaller --batch");
  }
  if (task.options.budget.metric) float_metric_ = metric(task.options.model);
}

runtime::Session Trials::open_reference() const {
  return {task_.options.model, reference_options(task_.options.threads), quote(task_.options.model.string())};
}

runtime::Session Trials::open(const std::filesystem::path& path) const {
  return {path, judging_options(task_.options.target, task_.options.threads), "a trial of the INT8 model"};
}

double Trials::metric(const std::filesystem::path& path) const {
  const double value = task_.options.budget.metric(path);
  if (!std::isfinite(value) && !float_metric_)
    fail<ValueError>("the metric gave {} for the float model", value);
  return std::isnan(value) ? -HUGE_VAL : value;
}

std::filesystem::path Trials::write(const plan::Options& plan) {
  ++count_;
  const recipe::Recipe recipe = plan::make_recipe(task_.evidence, plan);
  targets::Rescaled variant(task_.evidence.prepared, recipe);
  targets::write(variant.model, lay_out(variant, recipe), recipe.target);
  return store_.save(variant.model);
}

double Trials::noise(const plan::Options& plan) {
  const runtime::Session session = open(write(plan));
  Score score(session, order_, {});
  for (const auto& [batch, expected] : probes_) score.add(batch, expected, session.run(batch.inputs).outputs);
  double total = 0;
  for (const double sqnr : decibels(score)) total += std::pow(10, -sqnr / 10);
  return total;
}

BudgetSummary Trials::judge(const plan::Options& plan) {
  const std::filesystem::path path = write(plan);
  BudgetSummary result;
  if (float_metric_) result.drop = *float_metric_ - metric(path);
  if (!needs_unseen_samples(task_.options.budget)) return result;

  const runtime::Session session = open(path);
  std::optional<runtime::Session> reference;
  Score score(session, order_, task_.labels);
  Pass pass = task_.samples;
  if (task_.labels.empty()) pass.enough = most_judged_samples;
  std::size_t next = 0;
  pass.run(stage, task_.options.progress, [&](const data::Batch& batch) {
    const std::size_t number = next++;
    if (number < kept_.size()) return score.add(batch, kept_[number], session.run(batch.inputs).outputs);
    if (!reference) reference.emplace(open_reference());
    std::vector<Tensor> expected = reference->run(batch.inputs).outputs;
    score.add(batch, expected, session.run(batch.inputs).outputs);
    for (const Tensor& output : expected) bytes_seen_ += sizeof output + output.bytes().size();
    if (bytes_seen_ <= most_kept_bytes) kept_.push_back(std::move(expected));
  });
  result.samples = score.samples;
  result.sqnr = std::ranges::min(decibels(score));
  if (!task_.labels.empty())
    result.drop = score.top1.share(100 * (score.top1.float_right - score.top1.int8_right));
  return result;
}

}  // namespace bitgauge::pipeline
