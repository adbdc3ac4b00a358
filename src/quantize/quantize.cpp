#include "bitgauge/quantize.h"

#include <algorithm>

#include "core/fail.h"
#include "engine/session.h"
#include "graph/prepare.h"
#include "graph/write_qdq.h"
#include "observe/range_search.h"
#include "quantize/calibration.h"
#include "quantize/compare.h"
#include "quantize/data_source.h"
#include "quantize/inspect/report_file.h"
#include "quantize/output_file.h"
#include "quantize/ranks.h"
#include "quantize/statistics_format.h"

namespace bitgauge {
namespace {

using namespace pipeline;

void check(const QuantizeOptions& options, bool has_source) {
  check_counts(options.data, options.threads);
  if (!has_source && options.data.path.empty() && options.statistics.empty())
    fail<ValueError>("quantize needs --data or --stats");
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

void note_bad_values(const Sketches& sketches, const graph::Calibration& calibration,
                     QuantizeSummary& summary) {
  std::int64_t total = 0;
  for (const auto& [tensor, sketch] : sketches) {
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

/// One run of `quantize`, in the steps between which ranks meet.
class Job {
 public:
  Job(const QuantizeOptions& options, const DataSource& source)
      : options_(options),
        model_(graph::Model::load(options.model)),
        merger_(fingerprint_model(model_.files()), quote(options.model.string())),
        summary_{.float_model = describe_file(model_), .method = options.method, .target = options.target} {
    if (source) {
      dataset_ = source(model_.inputs());
    } else if (!options.data.path.empty()) {
      dataset_ = data::open_dataset(options.data, model_.inputs());
    }
  }

  OutputFile reserve_output() {
    std::vector<std::filesystem::path> inputs =
        dataset_ ? dataset_->files() : std::vector<std::filesystem::path>();
    inputs.insert(inputs.end(), model_.files().begin(), model_.files().end());
    inputs.insert(inputs.end(), options_.statistics.begin(), options_.statistics.end());
    report_.reserve(options_, inputs);
    return {options_.output, inputs, model_.needs_external_data()};
  }

  void prepare() {
    plan_options_ = prepare_with_exclusions(model_, options_, summary_.warnings);
    start_ = std::chrono::steady_clock::now();
  }

  Statistics gather(Shard shard) {
    return gather_statistics(
        model_, merger_.model(), *dataset_,
        {.data = options_.data, .shard = shard, .threads = options_.threads, .progress = options_.progress},
        plan_options_);
  }

  void add(Statistics part) {
    const std::string& theirs = part.data.preprocessing;
    if (dataset_ && !theirs.empty() && dataset_->summary().kind == part.data.kind &&
        dataset_->summary().preprocessing != theirs) {
      fail("{} was gathered with preprocessing {}, but --data would get {}", part.origin, quote(theirs),
           quote(dataset_->summary().preprocessing));
    }
    merger_.add(std::move(part));
  }

  QuantizeSummary finish(OutputFile& output) && {
    const std::filesystem::path staged = output.stage(rewrite());
    const std::string name = "the INT8 model";
    if (dataset_ && options_.verify > 0) {
      summary_.comparison = compare(*dataset_,
                                    {.float_model = options_.model,
                                     .int8_model = staged,
                                     .int8_name = name,
                                     .target = options_.target,
                                     .samples = std::min(options_.verify, dataset_->summary().available),
                                     .threads = options_.threads,
                                     .progress = options_.progress},
                                    summary_.warnings);
    } else {
      if (options_.verify > 0)
        summary_.warnings.emplace_back("verification was skipped, because there is no --data");
      const engine::Session loads(staged, {.threads = 1}, name);
    }
    report_.stage(summary_, staged, dataset_.get());
    announce(options_.progress, "writing");
    summary_.int8_model = output.commit();
    report_.commit();
    return std::move(summary_);
  }

 private:
  /// Gives up the float model for the INT8 one.
  graph::Model rewrite() {
    summary_.data = merger_.summary(summary_.warnings);
    const graph::Calibration calibration = choose_ranges(merger_.sketches(), options_);
    summary_.calibration_time = std::chrono::steady_clock::now() - start_;
    note_bad_values(merger_.sketches(), calibration, summary_);

    announce(options_.progress, "writing");
    const graph::Plan plan = graph::make_plan(model_, plan_options_, calibration);
    if (plan.steps.empty())
      summary_.warnings.emplace_back("no node could be quantized, so the model that was written is float");
    summary_.integer_nodes = plan.integer_nodes;
    summary_.float_nodes = plan.float_nodes;
    report_.note_plan(model_, plan, merger_.sketches());
    std::ranges::move(graph::write_qdq(model_, plan), std::back_inserter(summary_.warnings));
    return std::move(model_);
  }

  const QuantizeOptions& options_;
  graph::Model model_;
  StatisticsMerger merger_;
  QuantizeSummary summary_;
  std::unique_ptr<data::Dataset> dataset_;
  graph::PlanOptions plan_options_;
  ReportFile report_;
  std::chrono::steady_clock::time_point start_;
};

Job begin(const QuantizeOptions& options, const DataSource& source = {}) {
  check(options, source != nullptr);
  announce(options.progress, "reading");
  return {options, source};
}

}  // namespace

QuantizeSummary quantize(const QuantizeOptions& options) { return quantize_from({}, options); }

QuantizeSummary pipeline::quantize_from(const DataSource& source, const QuantizeOptions& options) {
  Job job = begin(options, source);
  OutputFile output = job.reserve_output();
  job.prepare();
  if (options.statistics.empty()) job.add(job.gather({}));
  for (std::int64_t done = 0; const std::filesystem::path& path : options.statistics) {
    announce(options.progress, "merging", done++, std::ssize(options.statistics));
    job.add(read_statistics(path));
  }
  return std::move(job).finish(output);
}

std::optional<QuantizeSummary> pipeline::quantize_across(Ranks& ranks, const QuantizeOptions& options) {
  Job job = begin(options);
  const auto calibrate_shard = [&] {
    job.prepare();
    const auto receive = [&](int rank, std::string_view bytes) {
      job.add(decode(bytes, fmt::format("the share of rank {}", rank)));
    };
    ranks.gather(encode(job.gather(ranks.shard())), receive, options.progress);
  };
  if (ranks.shard().index != 0) {
    calibrate_shard();
    return std::nullopt;
  }
  OutputFile output = job.reserve_output();
  calibrate_shard();
  return std::move(job).finish(output);
}

}  // namespace bitgauge
