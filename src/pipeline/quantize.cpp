//   model ─► prepare ─► calibrate ─► plan ─► recipe ─► write ─► read back ─► check ─► model, recipe, report
//                                     ▲                             │          │
//                                     ├── layers that run in float ─┘          │
//                                     └── search ◄──────────────── it fails ───┘
#include "bitgauge/quantize.h"

#include <algorithm>

#include "calibrate/statistics_format.h"
#include "core/fail.h"
#include "core/option.h"
#include "data/file.h"
#include "data/labels.h"
#include "evaluate/conversion.h"
#include "evaluate/verdict.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "pipeline/bar.h"
#include "pipeline/blocks.h"
#include "pipeline/calibrator.h"
#include "pipeline/fusion.h"
#include "pipeline/inspect/report_file.h"
#include "pipeline/options.h"
#include "pipeline/output_model.h"
#include "pipeline/product.h"
#include "pipeline/ranks.h"
#include "pipeline/supplied.h"
#include "recipe/json.h"
#include "report/verdict_words.h"

namespace bitgauge {
namespace {

namespace fs = std::filesystem;
using namespace pipeline;
using calibration::announce;
using Status = Verdict::Status;

constexpr const char* int8_name = "the quantized model";

/// The mode that the highest rung of a recipe belongs to.
Mode mode_of(const recipe::Recipe& recipe) {
  if (recipe.layers.empty()) return Mode::weights;
  const recipe::Rung highest = std::ranges::min(recipe.layers, {}, &recipe::Entry::rung).rung;
  return highest == recipe::Rung::static_ranges    ? Mode::calibrated
         : highest == recipe::Rung::dynamic_ranges ? Mode::dynamic
                                                   : Mode::weights;
}

bool has_blocks(const recipe::Recipe& recipe) {
  return std::ranges::count(recipe.layers, recipe::Rung::blocks, &recipe::Entry::rung) > 0;
}

/// One run of `quantize`, in the steps between which ranks meet.
class Job {
 public:
  Job(const QuantizeOptions& options, const drivers::Supply& supply)
      : options_(options),
        source_(options.model, options.progress),
        model_(source_.load()),
        model_print_(calibration::fingerprint_model(source_.files())),
        summary_{.float_model = source_.describe(),
                 .method = options.method,
                 .target = options.target,
                 .mode = options.mode,
                 .format = options.format} {
    if (!options.recipe.empty()) read_recipe();
    const bool has_data = supply.open || !options.data.path.empty();
    const int given_opset = model_.opset();
    is_decoder_ = drivers::is_decoder(source_);
    proposal_.options = prepare_for(model_, options, has_data, takes_blocks(), summary_.warnings);
    original_ =
        std::make_unique<evaluation::Original>(model_, source_.parts(), source_.name(), options.output_kinds);
    was_converted_ = model_.opset() != given_opset;
    if (has_data) dataset_ = open_samples(source_, options.data, supply);
    if (options.mode == Mode::automatic && source_.contents().has_encoder && dataset_)
      start_decoder_dynamic(model_, proposal_.options);
    if (!options.budget.labels.empty())
      labels_ = data::read_labels(options.budget.labels, *dataset_, options.data.text);
    calibrator_ = std::make_unique<Calibrator>(options, model_, model_print_, proposal_, dataset_.get());
  }

  Calibrator& calibrator() { return *calibrator_; }

  /// Ranges do a decoder great harm, so it gets them only if it fails in blocks, or if they are asked for.
  bool takes_blocks() const {
    return asks_for_blocks(options_) ||
           (is_decoder_ && options_.recipe.empty() && find_option_for_ranges(options_) == nullptr &&
            targets::get(options_.target).abilities().has_blocks(8));
  }

  /// Fails before any long work if a file cannot be written.
  OutputModel reserve_outputs() {
    std::vector<fs::path> inputs = dataset_ ? dataset_->files() : std::vector<fs::path>();
    std::ranges::copy(source_.files(), std::back_inserter(inputs));
    inputs.insert(inputs.end(), options_.statistics.begin(), options_.statistics.end());
    inputs.insert(inputs.end(), {options_.budget.labels, options_.recipe});
    if (writes_folder(source_, options_.output)) check_outputs_are_outside(options_);
    std::vector<fs::path> kept = inputs;
    for (const fs::path& name : source_.contents().companions) kept.push_back(source_.folder() / name);
    report_.reserve(options_, kept);
    if (!options_.save_recipe.empty())
      recipe_file_ = std::make_unique<OutputFile>(options_.save_recipe, kept);
    return {source_, model_, options_.output, inputs};
  }

  /// The calibrator has its statistics, unless the model takes blocks: most of those never need any.
  QuantizeSummary finish(OutputModel& output) && {
    if (dataset_) summary_.data = calibration::describe(*dataset_, options_.data);
    const auto with_ranges = [&] {
      if (calibrator_->calibrates()) {
        if (takes_blocks()) calibrator_->add(calibrator_->gather({}));
        calibrator_->finish(summary_);
      }
      Product product = options_.recipe.empty() ? plan_and_write(output) : follow_recipe(output);
      check_and_mend(product, output, mends(options_));
      return product;
    };
    const Product product = takes_blocks() ? in_blocks(output, with_ranges) : with_ranges();
    summarise(product);
    if (recipe_file_) recipe_file_->stage(to_json(recipe_));

    calibrator_.reset();
    model_ = {};
    summary_.int8_model = output.summary();
    summary_.left_out = output.left_out();
    report_.stage(summary_, dataset_.get());
    announce(options_.progress, "writing");
    output.commit();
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
    try {
      targets::get(recipe_.target);
    } catch (const ValueError& error) {
      fail("{}: {}", name, error.what());
    }
    summary_.target = recipe_.target.name;
    summary_.format = recipe_.target.format;
    summary_.mode = mode_of(recipe_);
    summary_.recipe = options_.recipe;
  }

  Product write(OutputModel& output) {
    announce(options_.progress, "writing");
    return produce(model_, recipe_, [&](const ir::Model& result) { return output.stage(result); },
                   {[&](const targets::Rescaled& rescaled, const targets::Layout& layout) {
                      report_.note_plan(rescaled, layout, calibrator_->sketches());
                    },
                    [&](const ir::Model& result) { report_.note_result(result); }});
  }

  void reload() { passes::prepare(model_ = source_.load()); }

  /// Ranges are faster for a model that is no decoder, so they are tried first if there is room for them.
  /// They are also the way to mend 8-bit blocks.
  Product in_blocks(OutputModel& output, const std::function<Product()>& with_ranges) {
    const QuantizeSummary at_first = summary_;
    const auto start_again = [&] {
      summary_ = at_first;
      reload();
    };
    const bool fuses = is_decoder_ && targets::get(options_.target).abilities().has_onnx_runtime_kernels();
    const Fusions fusions = fuses ? fuse() : Fusions();
    const auto weigh = [&](const recipe::Recipe& recipe) {
      output.stage(carry_out(model_, recipe));
      return static_cast<std::int64_t>(output.summary().bytes);
    };
    announce(options_.progress, "planning");
    BlockPlanner planner(options_, model_, proposal_.options, source_.parts().size(),
                         is_decoder_ && dataset_ != nullptr, weigh);
    if (!is_decoder_ && dataset_ && !options_.block && planner.has_room_for_int8()) {
      try {
        Product product = with_ranges();
        if (output.summary().bytes <= options_.max_size) return product;
        start_again();
      } catch (const NoModelPasses&) {
        start_again();
      }
    }

    const auto start = std::chrono::steady_clock::now();
    calibrator_->find_same_pass();
    std::tie(recipe_, summary_.blocks) = std::move(planner).plan(
        calibrator_->same_pass(), calibrator_->has_held_out(), *original_, summary_.warnings);
    if (dataset_) summary_.calibration_time = std::chrono::steady_clock::now() - start;
    note_fusions(fusions);
    recipe_.model = model_print_;
    recipe_.fuses_encoder = options_.fuse && !is_decoder_;
    Product product = write(output);
    check_and_mend(product, output, false);
    if (summary_.verdict.status != Status::failed) return product;
    const std::string failure = report::failure_text(summary_.comparison.value_or(Comparison()));
    if (recipe_.size_was_chosen)
      fail("at this size the model is broken: {}; give it more bits, or {} its most sensitive layers",
           failure, option("exclude"));
    start_again();
    summary_.warnings.push_back(fmt::format("with weights in blocks, {}, so the model has none", failure));
    return with_ranges();
  }

  Fusions fuse() {
    announce(options_.progress, "fusing");
    return fuse_checked(model_, source_, options_.threads, summary_.warnings);
  }

  void note_fusions(const Fusions& fusions) {
    recipe_.fuses = fusions.attentions + fusions.rotary_embeddings + fusions.normalisations > 0;
    if (summary_.blocks) summary_.blocks->fusions = fusions;
  }

  // Each round takes at least one layer off the top rung, so there is a last.
  Product plan_and_write(OutputModel& output) {
    while (true) {
      announce(options_.progress, "planning");
      recipe_ = plan::make_recipe(proposal_.evidence(model_), proposal_.options);
      recipe_.model = model_print_;
      recipe_.fuses_encoder = options_.fuse;
      refuse_useless_samples();
      Product product = write(output);
      if (product.faults.empty()) return product;
      proposal_.options.limits.merge(product.faults);
    }
  }

  Product follow_recipe(OutputModel& output) try {
    const Fusions fusions = recipe_.fuses ? fuse() : Fusions();
    Product product = write(output);
    if (has_blocks(recipe_)) summary_.blocks = summarise_blocks(model_, recipe_);
    note_fusions(fusions);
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
    const auto& unusable = proposal_.calibration.unusable;
    if (unusable.empty() || has_checked_ || mode_of(recipe_) != Mode::weights) return;
    plan::Options at_any_speed = proposal_.options;
    at_any_speed.minds_speed = false;
    if (mode_of(plan::choose_rungs(proposal_.evidence(model_), at_any_speed)) != Mode::weights) return;

    const std::string source = summary_.data.path.string();
    fail("no node could be quantized: on the samples{}, tensor {} {}",
         source.empty() ? "" : " of " + quote(source), quote(unusable.begin()->first),
         unusable.begin()->second);
  }

  void summarise(const Product& product) {
    summary_.integer_nodes = product.listing.integer_nodes();
    summary_.float_nodes = product.listing.float_nodes();
    summary_.is_fused = recipe_.fuses_encoder;
    summary_.encoder_fusions = product.fusions;
    const bool second_pass = summary_.repairs.second_pass;
    summary_.repairs = product.listing.repairs();
    summary_.repairs.second_pass = second_pass;
    if (product.is_float)
      summary_.warnings.emplace_back("no node could be quantized, so the model that was written is float");
    summary_.warnings.insert(summary_.warnings.end(), product.warnings.begin(), product.warnings.end());
  }

  /// The check names a model by its first file, but a metric is to see what the user would open.
  Budget budget_for(const OutputModel& output) const {
    Budget budget = options_.budget;
    if (!budget.metric || !writes_folder(source_, options_.output)) return budget;
    budget.metric = [this, &output](const fs::path& file) {
      if (file == source_.parts().front()) return options_.budget.metric(source_.folder());
      if (lies_within(file, output.staged())) return options_.budget.metric(output.staged());
      const ScratchFolder scratch;
      const ir::Model trial = ir::load(file);
      OutputModel folder(source_, trial, scratch.path() / "trial", {});
      folder.stage(trial);
      return options_.budget.metric(folder.staged());
    };
    return budget;
  }

  void check_and_mend(Product& product, OutputModel& output, bool may_mend) {
    if (!dataset_ || !checks(options_)) return;
    model_ = {};  // Both models are about to be loaded, and most need no mending.
    has_checked_ = true;
    if (was_converted_) {
      calibration::Pass{.dataset = *dataset_, .samples = dataset_->summary().available, .enough = 1}.run(
          "checking the conversion", options_.progress, [&](const data::Batch& batch) {
            evaluation::check_conversion(source_.parts().front(), dataset_->driver(), batch,
                                         options_.threads);
          });
    }
    evaluation::Check check(*original_, {calibrator_->samples_to_check(), effort_for(options_, *dataset_),
                                         summary_.target, budget_for(output), labels_, options_.threads,
                                         options_.progress, recipe_.size_was_chosen});
    Comparison comparison = check.run(product.staged, int8_name, "checking");
    if (const Status status = evaluation::verdict_of(comparison).status;
        may_mend && status != Status::passed) {
      check.close();
      reload();
      if (status == Status::failed) {
        comparison = mend(check, comparison, product, output);
      } else {
        if (has_limit(options_.budget)) give_up(comparison, options_.budget);
        play_safe(model_, proposal_.options);
        product = plan_and_write(output);
      }
      model_ = {};
    }
    check.finish(comparison, product.staged, int8_name, summary_.warnings);
    summary_.verdict = evaluation::verdict_of(comparison);
    if (has_limit(options_.budget))
      summary_.budget = summarise_budget(comparison, summary_.search, options_.budget);
    summary_.comparison = std::move(comparison);
  }

  Comparison mend(evaluation::Check& check, const Comparison& first, Product& product, OutputModel& output) {
    const std::optional<calibration::Pass>& seen = calibrator_->same_pass();
    auto [comparison, search] =
        search::mend({model_, check, first, seen ? seen->samples : dataset_->summary().available, seen,
                      calibrator_->has_held_out(), options_.threads, options_.progress},
                     proposal_);
    summary_.search = std::move(search);
    check.close();
    if (evaluation::verdict_of(comparison).status == Status::passed) {
      const std::size_t limits = proposal_.options.limits.size();
      product = plan_and_write(output);
      // The runtime may not take it as the trial had it, and no trial is fused.
      if (proposal_.options.limits.size() != limits || options_.fuse)
        comparison = check.run(product.staged, int8_name, "checking");
    }
    if (evaluation::verdict_of(comparison).status != Status::passed) give_up(comparison, options_.budget);
    return std::move(comparison);
  }

  const QuantizeOptions& options_;
  published::Source source_;
  ir::Model model_;
  Fingerprint model_print_;
  bool is_decoder_ = false;
  bool was_converted_ = false;
  bool has_checked_ = false;
  QuantizeSummary summary_;
  search::Proposal proposal_;
  std::unique_ptr<evaluation::Original> original_;
  std::unique_ptr<data::Dataset> dataset_;
  std::vector<std::int64_t> labels_;
  std::unique_ptr<Calibrator> calibrator_;
  recipe::Recipe recipe_;
  std::unique_ptr<OutputFile> recipe_file_;
  ReportFile report_;
};

Job begin(const QuantizeOptions& options, const drivers::Supply& supply = {}) {
  check(options, supply.open || !options.data.path.empty());
  announce(options.progress, "reading");
  return {options, supply};
}

}  // namespace

QuantizeSummary quantize(const QuantizeOptions& options) { return quantize_from({}, options); }

QuantizeSummary pipeline::quantize_from(const drivers::Supply& supply, const QuantizeOptions& options) {
  Job job = begin(options, supply);
  OutputModel output = job.reserve_outputs();
  Calibrator& calibrator = job.calibrator();
  if (options.statistics.empty() && calibrator.calibrates() && !job.takes_blocks())
    calibrator.add(calibrator.gather({}));
  for (std::int64_t done = 0; const fs::path& path : options.statistics) {
    announce(options.progress, "merging", done++, std::ssize(options.statistics));
    calibrator.add(calibration::read_statistics(path));
  }
  return std::move(job).finish(output);
}

std::optional<QuantizeSummary> pipeline::quantize_across(Ranks& ranks, const QuantizeOptions& options) {
  Job job = begin(options);
  const auto calibrate_shard = [&] {
    // Each layer in blocks waits for the one before it, so that work is not shared out.
    if (job.takes_blocks()) return;
    const auto receive = [&](int rank, std::string_view bytes) {
      job.calibrator().add(calibration::decode(bytes, fmt::format("the share of rank {}", rank)));
    };
    ranks.gather(encode(job.calibrator().gather(ranks.shard())), receive, options.progress);
  };
  if (ranks.shard().index != 0) {
    calibrate_shard();
    return std::nullopt;
  }
  OutputModel output = job.reserve_outputs();
  calibrate_shard();
  return std::move(job).finish(output);
}

}  // namespace bitgauge
