#include "pipeline/calibrator.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/channel_order.h"
#include "ir/files.h"
#include "pipeline/budget.h"
#include "pipeline/options.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {
namespace {

using namespace calibration;

/// As in `the then_branch of If "choice"`.
std::string describe(const ir::Graph& graph) {
  const auto holds_it = [&](const ir::Attribute& attribute) {
    ir::Graph* const* held = std::get_if<ir::Graph*>(&attribute.content);
    return held != nullptr && *held == &graph;
  };
  const ir::Node& owner = *graph.owner;
  return fmt::format("the {} of {} {}", printable(std::ranges::find_if(owner.attributes, holds_it)->name),
                     printable(owner.op_type), quote(owner.name));
}

void note_unreached(const ir::Model& model, const Calibration& calibration,
                    std::vector<std::string>& warnings) {
  std::vector<const ir::Graph*> graphs;
  for (const ir::Graph* graph : model.graphs()) {
    if (!graph->nodes.empty() && calibration.unreached.contains(graph->nodes.front()->name))
      graphs.push_back(graph);
  }
  if (graphs.empty()) return;
  warnings.push_back(
      fmt::format("no sample reached {}{}, so the layers there have integer weights and compute in float",
                  describe(*graphs[0]),
                  graphs.size() > 1 ? fmt::format(" or {} other graph(s)", graphs.size() - 1) : ""));
}

}  // namespace

Calibrator::Calibrator(const QuantizeOptions& options, const ir::Model& prepared, Fingerprint model_print,
                       const plan::Options& plan_options, const data::Dataset* dataset)
    : options_(options),
      prepared_(prepared),
      plan_options_(plan_options),
      dataset_(dataset),
      merger_(model_print, name_of(prepared)) {
  if (calibrates(options)) watches_ = plan::watch_list(prepared, plan_options);
}

bool Calibrator::holds_out() const {
  return needs_unseen_samples(options_.budget) && options_.statistics.empty() && calibrates(options_);
}

Statistics Calibrator::gather(Shard shard) const {
  return gather_statistics(
      prepared_, merger_.model(), watches_, *dataset_,
      {.data = options_.data, .shard = shard, .threads = options_.threads, .progress = options_.progress},
      holds_out());
}

void Calibrator::add(Statistics part) {
  const std::string& theirs = part.data.preprocessing;
  if (dataset_ != nullptr && !theirs.empty() && dataset_->summary().kind == part.data.kind &&
      dataset_->summary().preprocessing != theirs) {
    fail("{} was gathered with preprocessing {}, but --data would get {}", part.origin, quote(theirs),
         quote(dataset_->summary().preprocessing));
  }
  merger_.add(std::move(part));
  if (!options_.statistics.empty() && needs_unseen_samples(options_.budget) &&
      merger_.has_seen(data_print())) {
    fail(
        "a budget is judged on samples that calibration did not see, but --stats is of {}; give other --data",
        quote(options_.data.path.string()));
  }
}

void Calibrator::finish(QuantizeSummary& summary) {
  summary.data = merger_.summary(summary.warnings);
  calibration_ =
      choose_ranges(prepared_, watches_, merger_.observations(), range_options(options_), options_.progress);
  note_bad_values(sketches(), calibration_, summary);
  note_unreached(prepared_, calibration_, summary.warnings);
  announce(options_.progress, "evening out channels");
  rescalings_ = plan::choose_rescalings(prepared_, plan_options_, calibration_);
  summary.repairs.second_pass = !rescalings_.inputs.empty() && calibrate_rescaled();
  summary.calibration_time = std::chrono::steady_clock::now() - start_;
}

Fingerprint Calibrator::data_print() {
  if (!data_print_) data_print_ = fingerprint_data(dataset_->files());
  return *data_print_;
}

/// The pass that gave the statistics, if it can be made again.
std::optional<Pass> Calibrator::same_pass() {
  if (dataset_ == nullptr || !dataset_->repeats()) return std::nullopt;
  const std::optional<std::int64_t> count = options_.statistics.empty()
                                                ? calibration::describe(*dataset_, options_.data).samples
                                                : merger_.whole_pass(data_print());
  if (!count) return std::nullopt;
  return Pass{*dataset_, *count, {}, holds_out()};
}

// A rescaled output is left as it is: another pass would count the values in its flat tail again.
bool Calibrator::calibrate_rescaled() {
  const targets::Rescaled rescaled(prepared_, plan::choose_rungs(evidence(), plan_options_));
  const ir::ChannelOrder order(rescaled.model);
  Sketches& known = merger_.observations().sketches;
  std::set<std::string> listed;
  std::vector<runtime::Watch> watches;
  for (const auto& [layer, tensor] : rescaled.inputs) {
    if (!listed.insert(tensor->name).second) continue;
    known.erase(tensor->name);
    const bool convolved =
        std::ranges::any_of(tensor->uses, [](const ir::Use& use) { return use.node->is("Conv"); });
    watches.push_back(
        {.tensor = tensor->name, .at_product = !convolved, .channels_first = order.is_first(tensor->name)});
  }
  const std::optional<Pass> pass = watches.empty() ? std::nullopt : same_pass();
  if (!pass) return false;

  Observations fresh;
  observe_tensors(rescaled.model, watches, *pass, options_.threads, options_.progress, fresh);
  for (const auto& [layer, tensor] : rescaled.inputs) {
    Range& range = rescalings_.inputs.at(layer).range;
    range = refine_range(range, fresh.sketches.at(tensor->name), range_options(options_));
  }
  known.merge(fresh.sketches);
  return true;
}

}  // namespace bitgauge::pipeline
