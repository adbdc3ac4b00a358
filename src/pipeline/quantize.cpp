//   model ─► prepare ─► calibrate ─► plan ─► recipe ─► write ─► read back ─► compare ─► model, recipe, report
//                                     ▲                             │
//                                     └── layers that run in float ─┘
#include "bitgauge/quantize.h"

#include <algorithm>

#include "calibrate/statistics_format.h"
#include "core/fail.h"
#include "data/file.h"
#include "data/labels.h"
#include "evaluate/compare.h"
#include "evaluate/conversion.h"
#include "ir/files.h"
#include "pipeline/budget.h"
#include "pipeline/calibrator.h"
#include "pipeline/data_source.h"
#include "pipeline/inspect/report_file.h"
#include "pipeline/options.h"
#include "pipeline/product.h"
#include "pipeline/ranks.h"
#include "recipe/json.h"

namespace bitgauge {
namespace {

namespace fs = std::filesystem;
using namespace pipeline;
using calibration::announce;

/// The mode that the highest rung of a recipe belongs to.
Mode mode_of(const recipe::Recipe& recipe) {
  if (recipe.layers.empty()) return Mode::weights;
  const recipe::Rung highest = std::ranges::min(recipe.layers, {}, &recipe::Entry::rung).rung;
  return highest == recipe::Rung::static_ranges    ? Mode::calibrated
         : highest == recipe::Rung::dynamic_ranges ? Mode::dynamic
                                                   : Mode::weights;
}

/// One run of `quantize`, in the steps between which ranks meet.
class Job {
 public:
  Job(const QuantizeOptions& options, const DataSource& source)
      : options_(options),
        model_(ir::load(options.model)),
        model_print_(calibration::fingerprint_model(model_.header.files)),
        external_data_(needs_external_data(model_)),
        summary_{.float_model = describe_file(model_),
                 .method = options.method,
                 .target = options.target,
                 .mode = options.mode} {
    if (!options.recipe.empty()) read_recipe();
    const int given_opset = model_.opset();
    plan_options_ = prepare_for(model_, options, summary_.warnings);
    was_converted_ = model_.opset() != given_opset;
    if (source) {
      dataset_ = source(inputs_of(model_));
    } else if (!options.data.path.empty()) {
      dataset_ = data::open_dataset(options.data, inputs_of(model_));
    }
    if (!options.budget.labels.empty()) labels_ = data::read_labels(options.budget.labels, *dataset_);
    calibrator_ = std::make_unique<Calibrator>(options, model_, model_print_, plan_options_, dataset_.get());
  }

  Calibrator& calibrator() { return *calibrator_; }

  /// Fails before any long work if a file cannot be written.
  OutputFile reserve_outputs() {
    std::vector<fs::path> inputs = dataset_ ? dataset_->files() : std::vector<fs::path>();
    inputs.insert(inputs.end(), model_.header.files.begin(), model_.header.files.end());
    inputs.insert(inputs.end(), options_.statistics.begin(), options_.statistics.end());
    inputs.insert(inputs.end(), {options_.budget.labels, options_.recipe});
    report_.reserve(options_, inputs);
    if (!options_.save_recipe.empty())
      recipe_file_ = std::make_unique<OutputFile>(options_.save_recipe, inputs);
    return {options_.output, inputs, external_data_};
  }

  QuantizeSummary finish(OutputFile& output) && {
    if (dataset_) summary_.data = calibration::describe(*dataset_, options_.data);
    if (calibrates(options_)) calibrator_->finish(summary_);
    if (has_limit(options_.budget)) keep_budget();
    const Product product = options_.recipe.empty() ? plan_and_write(output) : follow_recipe(output);
    summarise(product);
    if (recipe_file_) recipe_file_->stage(to_json(recipe_));

    const ir::ChannelOrder order(model_);
    calibrator_.reset();
    model_ = {};  // Both models are about to be loaded.
    verify(product.staged, order);
    report_.stage(summary_, product.staged, dataset_.get());
    announce(options_.progress, "writing");
    summary_.int8_model = output.commit();
    if (recipe_file_) recipe_file_->commit();
    report_.commit();
    return std::move(summary_);
  }

 private:
  void read_recipe() {
    const std::string name = quote(options_.recipe.string());
    recipe_ = recipe::from_json(data::read_file(options_.recipe, recipe::most_bytes, "a recipe"), name);
    if (recipe_.model != model_print_) {
      fail(
          R"({} is the recipe of another model: its "model" has {} bytes and crc32 {}, but {} has {} and {})",
          name, recipe_.model.bytes, recipe_.model.crc, name_of(model_), model_print_.bytes,
          model_print_.crc);
    }
    summary_.target = recipe_.target;
    summary_.mode = mode_of(recipe_);
    summary_.recipe = options_.recipe;
  }

  void keep_budget() {
    const calibration::Pass unseen{*dataset_, calibration::describe(*dataset_, options_.data).samples,
                                   calibrator_->holds_out() ? calibration::held_out : Shard{}};
    summary_.budget = meet_budget({options_, calibrator_->evidence(), unseen, labels_}, plan_options_);
  }

  Product write(OutputFile& output) {
    announce(options_.progress, "writing");
    return produce(model_, recipe_, output,
                   [&](const targets::Rescaled& rescaled, const targets::Layout& layout) {
                     report_.note_plan(rescaled, layout, calibrator_->sketches());
                   });
  }

  // Each round takes at least one layer off the top rung, so there is a last.
  Product plan_and_write(OutputFile& output) {
    while (true) {
      announce(options_.progress, "planning");
      recipe_ = plan::make_recipe(calibrator_->evidence(), plan_options_);
      recipe_.model = model_print_;
      refuse_useless_samples();
      Product product = write(output);
      if (product.faults.empty()) return product;
      plan_options_.limits.merge(product.faults);
    }
  }

  Product follow_recipe(OutputFile& output) try {
    Product product = write(output);
    if (!product.faults.empty()) {
      product.warnings.push_back(
          fmt::format("ONNX Runtime runs {} static layer(s) of the recipe in float, first {}",
                      product.faults.size(), quote(product.faults.begin()->first)));
    }
    return product;
  } catch (const recipe::Mismatch& error) {
    fail("{}: {}", quote(options_.recipe.string()), error.what());
  }

  void refuse_useless_samples() const {
    const auto& unusable = calibrator_->evidence().calibration.unusable;
    if (unusable.empty() || mode_of(recipe_) != Mode::weights) return;
    const std::string source = summary_.data.path.string();
    fail("no node could be quantized: on the samples{}, tensor {} {}",
         source.empty() ? "" : " of " + quote(source), quote(unusable.begin()->first),
         unusable.begin()->second);
  }

  void summarise(const Product& product) {
    summary_.integer_nodes = product.listing.integer_nodes();
    summary_.float_nodes = product.listing.float_nodes();
    const bool second_pass = summary_.repairs.second_pass;
    summary_.repairs = product.listing.repairs();
    summary_.repairs.second_pass = second_pass;
    if (product.is_float)
      summary_.warnings.emplace_back("no node could be quantized, so the model that was written is float");
    summary_.warnings.insert(summary_.warnings.end(), product.warnings.begin(), product.warnings.end());
  }

  void verify(const fs::path& staged, const ir::ChannelOrder& order) {
    if (options_.verify == 0) return;
    if (!dataset_) {
      summary_.warnings.emplace_back("verification was skipped, because there is no --data");
      return;
    }
    if (was_converted_) {
      calibration::Pass{.dataset = *dataset_, .samples = 1, .enough = 1}.run(
          "checking the conversion", options_.progress, [&](const data::Batch& batch) {
            evaluation::check_conversion(options_.model, batch, options_.threads);
          });
    }
    summary_.comparison =
        evaluation::compare(*dataset_,
                            {.float_model = options_.model,
                             .int8_model = staged,
                             .int8_name = "the INT8 model",
                             .order = order,
                             .target = summary_.target,
                             .samples = std::min(options_.verify, dataset_->summary().available),
                             .threads = options_.threads,
                             .progress = options_.progress},
                            summary_.warnings);
  }

  const QuantizeOptions& options_;
  ir::Model model_;
  Fingerprint model_print_;
  bool external_data_;
  bool was_converted_ = false;
  QuantizeSummary summary_;
  plan::Options plan_options_;
  std::unique_ptr<data::Dataset> dataset_;
  std::vector<std::int64_t> labels_;
  std::unique_ptr<Calibrator> calibrator_;
  recipe::Recipe recipe_;
  std::unique_ptr<OutputFile> recipe_file_;
  ReportFile report_;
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
  OutputFile output = job.reserve_outputs();
  Calibrator& calibrator = job.calibrator();
  if (options.statistics.empty() && calibrates(options)) calibrator.add(calibrator.gather({}));
  for (std::int64_t done = 0; const fs::path& path : options.statistics) {
    announce(options.progress, "merging", done++, std::ssize(options.statistics));
    calibrator.add(calibration::read_statistics(path));
  }
  return std::move(job).finish(output);
}

std::optional<QuantizeSummary> pipeline::quantize_across(Ranks& ranks, const QuantizeOptions& options) {
  Job job = begin(options);
  const auto calibrate_shard = [&] {
    const auto receive = [&](int rank, std::string_view bytes) {
      job.calibrator().add(calibration::decode(bytes, fmt::format("the share of rank {}", rank)));
    };
    ranks.gather(encode(job.calibrator().gather(ranks.shard())), receive, options.progress);
  };
  if (ranks.shard().index != 0) {
    calibrate_shard();
    return std::nullopt;
  }
  OutputFile output = job.reserve_outputs();
  calibrate_shard();
  return std::move(job).finish(output);
}

}  // namespace bitgauge
