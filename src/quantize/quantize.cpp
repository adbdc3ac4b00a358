#include "bitgauge/quantize.h"

#include <algorithm>

#include "core/fail.h"
#include "engine/session.h"
#include "graph/prepare.h"
#include "graph/write_qdq.h"
#include "observe/range_search.h"
#include "quantize/calibrate.h"
#include "quantize/compare.h"
#include "quantize/output_file.h"
#include "quantize/pass.h"

namespace bitgauge {
namespace {

using namespace pipeline;

void check(const QuantizeOptions& options) {
  check_counts(options.data, options.threads);
  observe::check(range_options(options));
  if (options.verify < 0) fail<ValueError>("--verify must be at least 0, but is {}", options.verify);
}

/// Prepares the model, and checks the exclusions against its nodes as they were and as they are.
graph::PlanOptions prepare_with_exclusions(graph::Model& model, const QuantizeOptions& options,
                                           std::vector<std::string>& warnings) {
  graph::PlanOptions result{options.target, {options.exclude.begin(), options.exclude.end()}};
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

void note_bad_values(const Statistics& statistics, const graph::Calibration& calibration,
                     QuantizeSummary& summary) {
  std::int64_t total = 0;
  for (const auto& [tensor, sketch] : statistics) {
    if (sketch.counts().non_finite > 0) total += summary.non_finite[tensor] = sketch.counts().non_finite;
  }
  if (total > 0) {
    summary.warnings.push_back(
        fmt::format("calibration skipped {} NaN or infinite value(s) in {} tensor(s), such as {}", total,
                    summary.non_finite.size(), quote(summary.non_finite.begin()->first)));
  }
  if (calibration.unusable.empty()) return;
  const auto& [tensor, cause] = *calibration.unusable.begin();
  std::string warning = fmt::format("tensor {} {} and stays float", quote(tensor), cause);
  if (calibration.unusable.size() > 1)
    warning += fmt::format(", and {} more had no range either", calibration.unusable.size() - 1);
  summary.warnings.push_back(warning);
}

/// Turns `model` into the INT8 model.
void rewrite(graph::Model& model, const data::Dataset& dataset, const QuantizeOptions& options,
             QuantizeSummary& summary) {
  const graph::PlanOptions plan_options = prepare_with_exclusions(model, options, summary.warnings);
  const std::vector<std::string> tensors = graph::tensors_to_observe(model, plan_options);

  const auto start = std::chrono::steady_clock::now();
  const Statistics statistics = gather_statistics(model, tensors, dataset, summary.data.samples, options);
  const graph::Calibration calibration = choose_ranges(statistics, options);
  summary.calibration_time = std::chrono::steady_clock::now() - start;
  note_bad_values(statistics, calibration, summary);

  announce(options.progress, "writing");
  const graph::Plan plan = graph::make_plan(model, plan_options, calibration);
  if (plan.steps.empty())
    summary.warnings.emplace_back("no node could be quantized, so the model that was written is float");
  summary.integer_nodes = plan.integer_nodes;
  summary.float_nodes = plan.float_nodes;
  std::ranges::move(graph::write_qdq(model, plan), std::back_inserter(summary.warnings));
}

}  // namespace

QuantizeSummary quantize(const QuantizeOptions& options) {
  check(options);
  announce(options.progress, "reading");
  std::optional model = graph::Model::load(options.model);
  const auto dataset = data::open_dataset(options.data, model->inputs());
  std::vector<std::filesystem::path> inputs = dataset->files();
  inputs.insert(inputs.end(), model->files().begin(), model->files().end());
  OutputFile output(options.output, inputs, model->needs_external_data());

  QuantizeSummary summary{.float_model = describe_file(*model),
                          .data = describe(*dataset, options.data),
                          .method = options.method,
                          .target = options.target};
  rewrite(*model, *dataset, options, summary);
  const std::filesystem::path staged = output.stage(*model);
  model.reset();

  const std::string name = "the INT8 model";
  if (options.verify > 0) {
    summary.comparison = compare(*dataset,
                                 {.float_model = options.model,
                                  .int8_model = staged,
                                  .int8_name = name,
                                  .target = options.target,
                                  .samples = std::min(options.verify, summary.data.available),
                                  .threads = options.threads,
                                  .progress = options.progress},
                                 summary.warnings);
  } else {
    const engine::Session loads(staged, {.threads = 1}, name);
  }
  announce(options.progress, "writing");
  summary.int8_model = output.commit();
  return summary;
}

}  // namespace bitgauge
