#include "bitgauge/quantize.h"

#include <algorithm>

#include "core/fail.h"
#include "data/labels.h"
#include "engine/session.h"
#include "graph/rescale.h"
#include "graph/write_qdq.h"
#include "quantize/budget.h"
#include "quantize/calibration.h"
#include "quantize/compare.h"
#include "quantize/data_source.h"
#include "quantize/inspect/report_file.h"
#include "quantize/options.h"
#include "quantize/output_file.h"
#include "quantize/ranks.h"
#include "quantize/statistics_format.h"

namespace bitgauge {
namespace {

using namespace pipeline;

/// One run of `quantize`, in the steps between which ranks meet.
class Job {
 public:
  Job(const QuantizeOptions& options, const DataSource& source)
      : options_(options),
        model_(graph::Model::load(options.model)),
        merger_(fingerprint_model(model_.files()), quote(options.model.string())),
        summary_{.float_model = describe_file(model_),
                 .method = options.method,
                 .target = options.target,
                 .mode = options.mode} {
    if (source) {
      dataset_ = source(model_.inputs());
    } else if (!options.data.path.empty()) {
      dataset_ = data::open_dataset(options.data, model_.inputs());
    }
    if (!options.budget.labels.empty()) labels_ = data::read_labels(options.budget.labels, *dataset_);
  }

  OutputFile reserve_output() {
    std::vector<std::filesystem::path> inputs =
        dataset_ ? dataset_->files() : std::vector<std::filesystem::path>();
    inputs.insert(inputs.end(), model_.files().begin(), model_.files().end());
    inputs.insert(inputs.end(), options_.statistics.begin(), options_.statistics.end());
    if (!labels_.empty()) inputs.push_back(options_.budget.labels);
    report_.reserve(options_, inputs);
    return {options_.output, inputs, model_.needs_external_data()};
  }

  void prepare() {
    plan_options_ = prepare_with_exclusions(model_, options_, summary_.warnings);
    start_ = std::chrono::steady_clock::now();
    if (options_.mode == Mode::calibrated) watches_ = graph::watch_list(model_, plan_options_);
  }

  Statistics gather(Shard shard) {
    return gather_statistics(
        model_, merger_.model(), watches_, *dataset_,
        {.data = options_.data, .shard = shard, .threads = options_.threads, .progress = options_.progress},
        holds_out());
  }

  void add(Statistics part) {
    const std::string& theirs = part.data.preprocessing;
    if (dataset_ && !theirs.empty() && dataset_->summary().kind == part.data.kind &&
        dataset_->summary().preprocessing != theirs) {
      fail("{} was gathered with preprocessing {}, but --data would get {}", part.origin, quote(theirs),
           quote(dataset_->summary().preprocessing));
    }
    merger_.add(std::move(part));
    if (!options_.statistics.empty() && needs_unseen_samples(options_.budget) &&
        merger_.has_seen(data_print())) {
      fail(
          "a budget is judged on samples that calibration did not see, but --stats is of {}; give other "
          "--data",
          quote(options_.data.path.string()));
    }
  }

  QuantizeSummary finish(OutputFile& output) && {
    const graph::ChannelOrder order(model_);
    const std::filesystem::path staged = output.stage(rewrite());
    const std::string name = "the INT8 model";
    if (dataset_ && options_.verify > 0) {
      summary_.comparison = compare(*dataset_,
                                    {.float_model = options_.model,
                                     .int8_model = staged,
                                     .int8_name = name,
                                     .order = order,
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
  bool holds_out() const {
    return needs_unseen_samples(options_.budget) && options_.statistics.empty() &&
           options_.mode == Mode::calibrated;
  }
  Fingerprint data_print() {
    if (!data_print_) data_print_ = fingerprint_data(dataset_->files());
    return *data_print_;
  }
  std::int64_t samples() const { return describe(*dataset_, options_.data).samples; }

  /// The pass that gave the statistics, if it can be made again.
  std::optional<Pass> same_pass() {
    if (!dataset_ || !dataset_->repeats()) return std::nullopt;
    const std::optional<std::int64_t> count =
        options_.statistics.empty() ? samples() : merger_.whole_pass(data_print());
    if (!count) return std::nullopt;
    return Pass{*dataset_, *count, {}, holds_out()};
  }

  graph::Calibration calibrate() {
    summary_.data = merger_.summary(summary_.warnings);
    Observations& observations = merger_.observations();
    graph::Calibration calibration = choose_ranges(watches_, observations, options_);
    note_bad_values(observations.sketches, calibration, summary_);

    announce(options_.progress, "evening out channels");
    const graph::Rescaled rescaled = graph::rescale_channels(model_, plan_options_, calibration);
    summary_.repairs = {.smoothed_tensors = rescaled.smoothed, .equalized_tensors = rescaled.equalized};
    for (const graph::Watch& watch : rescaled.stale) observations.sketches.erase(watch.tensor);
    if (const std::optional<Pass> pass = rescaled.stale.empty() ? std::nullopt : same_pass()) {
      Observations fresh;
      observe_tensors(model_, rescaled.stale, *pass, options_.threads, options_.progress, fresh);
      refine_ranges(fresh.sketches, options_, calibration);
      observations.sketches.merge(fresh.sketches);
      summary_.repairs.second_pass = true;
    }
    summary_.calibration_time = std::chrono::steady_clock::now() - start_;
    return calibration;
  }

  /// Gives up the float model for the INT8 one.
  graph::Model rewrite() {
    if (dataset_) summary_.data = describe(*dataset_, options_.data);
    const graph::Calibration calibration =
        options_.mode == Mode::dynamic ? graph::Calibration() : calibrate();
    if (has_limit(options_.budget)) {
      const Pass unseen{*dataset_, samples(), holds_out() ? held_out : Shard{}};
      summary_.budget = meet_budget({options_, model_, calibration, unseen, labels_}, plan_options_);
    }

    announce(options_.progress, "writing");
    const graph::Plan plan = graph::make_plan(model_, plan_options_, calibration);
    if (plan.steps.empty() && !calibration.unusable.empty()) {
      const auto& [tensor, cause] = *calibration.unusable.begin();
      const std::string source = summary_.data.path.string();
      fail("no node could be quantized: on the samples{}, tensor {} {}",
           source.empty() ? "" : " of " + quote(source), quote(tensor), cause);
    }
    if (plan.steps.empty())
      summary_.warnings.emplace_back("no node could be quantized, so the model that was written is float");
    summary_.integer_nodes = plan.integer_nodes;
    summary_.float_nodes = plan.float_nodes;
    report_.note_plan(model_, plan, calibration, merger_.observations().sketches);
    graph::Written written = graph::write_qdq(model_, plan, calibration);
    summary_.repairs.corrected_biases = written.corrected_biases;
    summary_.repairs.narrowed_weights = written.narrowed_weights;
    std::ranges::move(written.warnings, std::back_inserter(summary_.warnings));
    return std::move(model_);
  }

  const QuantizeOptions& options_;
  graph::Model model_;
  StatisticsMerger merger_;
  QuantizeSummary summary_;
  std::unique_ptr<data::Dataset> dataset_;
  std::optional<Fingerprint> data_print_;
  std::vector<std::int64_t> labels_;
  graph::PlanOptions plan_options_;
  std::vector<graph::Watch> watches_;
  ReportFile report_;
  std::chrono::steady_clock::time_point start_;
};

Job begin(const QuantizeOptions& options, const DataSource& source = {}) {
  check(options, source != nullptr || !options.data.path.empty());
  announce(options.progress, "reading");
  return {options, source};
}

}  // namespace

QuantizeSummary quantize(const QuantizeOptions& options) { return quantize_from({}, options); }

QuantizeSummary pipeline::quantize_from(const DataSource& source, const QuantizeOptions& options) {
  Job job = begin(options, source);
  OutputFile output = job.reserve_output();
  job.prepare();
  if (options.statistics.empty() && options.mode == Mode::calibrated) job.add(job.gather({}));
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
