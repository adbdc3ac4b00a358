#include "evaluate/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "calibrate/pass.h"
#include "core/fail.h"
#include "core/option.h"
#include "core/scratch_folder.h"
#include "engine/inject.h"
#include "evaluate/bars.h"
#include "evaluate/sessions.h"
#include "evaluate/timing.h"
#include "evaluate/verdict.h"
#include "ir/files.h"
#include "runtime/file_allocator.h"
#include "runtime/inputs.h"

namespace bitgauge::evaluation {
namespace {

using calibration::announce;
using runtime::Chain;

/// Room for the class scores of some 8,000 ImageNet samples.
constexpr std::size_t most_kept_bytes = std::size_t{32} << 20;
/// What the outputs mean, and what is usual for them, is read from so many samples.
constexpr std::int64_t first_look_samples = 32;
constexpr std::int64_t most_worst_samples = 16;
/// A model with so much too much noise, even by the good end of its figures, is far from passing.
constexpr double hopeless_excess = 3;

std::size_t bytes_of(std::span<const Tensor> tensors) {
  std::size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += sizeof tensor + tensor.bytes().size();
  return bytes;
}

/// `has_unseen` says whether the next sample may be one that calibration did not see.
bool is_enough(const Effort& effort, const Scorecard& card, std::int64_t unseen, bool has_unseen,
               bool is_trial) {
  const std::int64_t done = card.samples();
  const bool has_several = done >= bars::fewest_certain_samples;
  if (effort.gives_up && has_several && excess(card.comparison(), Outlook::hopeful) > hopeless_excess)
    return true;
  // No range clips a sample that it was made for. So those may fail a model, but must not make up for the
  // unseen. The first model is not mended for lack of a margin, so a few samples must not end its check for
  // that.
  const bool wants_margin = effort.gives_up && (is_trial || has_several);
  if (!has_unseen && done == unseen && (has_several || (effort.gives_up && done > 1)) &&
      excess(card.comparison(), wants_margin ? Outlook::cautious : Outlook::plain) > 1)
    return true;
  if (effort.tokens > 0 && has_several &&
      card.comparison().prompt.value_or(TokenFigures()).tokens >= effort.tokens)
    return true;
  if (done < std::max<std::int64_t>(effort.least, 1) || (has_unseen && unseen < effort.unseen)) return false;
  if (done >= effort.most) return true;
  // A search would sooner or later find a model whose doubt happens to vanish for a moment.
  if (is_trial && done > std::max(effort.least, unseen)) return false;
  const Verdict verdict = verdict_of(card.comparison());
  return verdict.certain || verdict.status == Verdict::Status::unchecked;
}

/// Each part with the `change` that makes it comparable.
template <class Change>
std::unique_ptr<Chain> open_changed(const Files& files, const runtime::SessionOptions& options,
                                    const std::string& name, const Change& change) {
  std::vector<runtime::Session> parts;
  for (const std::filesystem::path& file : files) {
    ir::Model model = ir::load(file);
    change(model);
    parts.emplace_back(model, options, runtime::part_name(files, file, name));
  }
  return std::make_unique<Chain>(std::move(parts));
}

}  // namespace

Original::Original(const ir::Model& model, Files files, std::string name, OutputKinds given)
    : files(std::move(files)),
      name(std::move(name)),
      hints(find_hints(model)),
      kinds(std::move(given)),
      alignment(model),
      bytes(ir::bytes_of(model)) {
  for (const auto& [named, kind] : kinds) {
    if (hints.contains(named)) continue;
    std::vector<std::string> names;
    for (const ir::Graph::Port& output : model.main().outputs) names.push_back(quote(output.value->name));
    fail<ValueError>("{} names {}, but the outputs of {} are {}", option("output_kinds"), quote(named),
                     this->name, fmt::join(names, ", "));
  }
}

Check::Check(Original original, CheckOptions options)
    : original_(std::move(original)), options_(std::move(options)) {
  if (driver() == nullptr) return;
  // A length belongs to one run, and the state is judged by what it does to the other outputs.
  original_.alignment.restrict_to({});
  std::erase_if(original_.hints, [&](const auto& hint) {
    return std::ranges::count(driver()->output_names(), hint.first) == 0;
  });
  original_.hints[driver()->output_names().front()].is_chosen_from = driver()->makes_choices();
}

std::unique_ptr<Chain> Check::open_chain(const Files& model, const runtime::SessionOptions& options,
                                         const std::string& name) const {
  return std::make_unique<Chain>(is_large(original_.bytes) ? Chain::lean(model, options, name)
                                                           : Chain(model, options, name));
}

const Chain& Check::reference() {
  if (reference_) return *reference_;
  const runtime::SessionOptions plain = reference_options(options_.threads, original_.bytes);
  if (!alignment().is_needed()) return *(reference_ = open_chain(original_.files, plain, original_.name));
  return *(reference_ = open_changed(original_.files, plain, original_.name,
                                     [&](ir::Model& model) { repeats_ &= alignment().lead(model); }));
}

std::size_t Check::led_inputs() const {
  return driver() != nullptr && driver()->makes_choices() ? 1 : alignment().lengths().size();
}

void Check::close() {
  reference_.reset();
  other_.reset();
}

void Check::align(data::Batch& batch) {
  if (!alignment().lengths().empty()) expected(kept_.size() + 1, batch);
}

std::span<const Tensor> Check::expected(std::size_t number, data::Batch& batch) {
  if (number >= kept_.size()) {
    latest_.clear();
    latest_ = reference().run(driver(), batch.inputs).outputs;
    if (number == kept_.size() && bytes_seen_ < most_kept_bytes) {
      bytes_seen_ += bytes_of(latest_);
      kept_.push_back(std::move(latest_));
    }
  }
  const std::span<const Tensor> outputs = number < kept_.size() ? kept_[number] : latest_;
  for (const Tensor& led : outputs.last(led_inputs()))
    batch.inputs.push_back(runtime::contiguous_copy(led.view()));
  return outputs.first(outputs.size() - led_inputs());
}

void Check::take_first_look() {
  std::deque<data::Batch> batches;
  std::vector<Run> runs;
  std::int64_t samples = 0;
  std::size_t input_bytes = 0;
  const auto is_over = [&](bool) {
    announce(options_.progress, "reading the outputs");
    return samples >= std::clamp<std::int64_t>(options_.effort.least, 1, first_look_samples) ||
           std::max(bytes_seen_, input_bytes) >= most_kept_bytes;
  };
  options_.samples.visit(options_.effort.least, is_over, [&](data::Batch& given, bool) {
    data::Batch& batch = batches.emplace_back(std::move(given));
    runs.push_back({batch, expected(runs.size(), batch)});
    samples += batch.samples;
    input_bytes += bytes_of(batch.inputs);
  });
  step_outputs_ = reference().output_names();
  step_outputs_.resize(step_outputs_.size() - alignment().lengths().size());
  // A driver's samples have no padding.
  meanings_ = driver() != nullptr
                  ? std::make_unique<Meanings>(std::vector<std::string>(), driver()->output_names(),
                                               original_.hints, original_.kinds, runs)
                  : std::make_unique<Meanings>(reference().input_names(), step_outputs_, original_.hints,
                                               original_.kinds, runs);
  if (options_.budget.metric) float_metric_ = metric(original_.files);
}

bool Check::leaves_outputs_out() const {
  return meanings_->names.size() < original_.hints.size() + alignment().lengths().size();
}

double Check::metric(const Files& model) const {
  const double value = options_.budget.metric(model.front());
  if (!std::isfinite(value) && !float_metric_)
    fail<ValueError>("the metric gave {} for the float model", value);
  return std::isnan(value) ? -HUGE_VAL : value;
}

void Check::open(const Files& model, const std::string& name) {
  const runtime::SessionOptions judging = judging_options(options_.target, options_.threads);
  other_.reset();
  other_files_ = model;
  other_ = alignment().is_needed()
               ? open_changed(model, judging, name, [&](ir::Model& part) { alignment().follow(part); })
               : open_chain(model, judging, name);
  const std::vector<std::string>& names = step_outputs_;
  const std::vector<std::string>& theirs = other_->output_names();
  if (names.size() != theirs.size())
    fail("{} has {} outputs, but {} has {}", original_.name, names.size(), name, theirs.size());
  // By name where the names agree, and otherwise by position.
  const bool by_name = names != theirs && std::ranges::is_permutation(names, theirs);
  counterparts_.clear();
  for (const std::string& output : names)
    counterparts_.push_back(by_name ? std::ranges::find(theirs, output) - theirs.begin()
                                    : counterparts_.size());
}

std::vector<Tensor> Check::actual(const data::Batch& batch) {
  return drive(driver(), batch.inputs, [&](std::span<const Tensor> inputs) {
    std::vector<Tensor> given = other_->run(inputs).outputs;
    std::vector<Tensor> ordered;
    ordered.reserve(given.size());
    for (const std::size_t index : counterparts_) ordered.push_back(std::move(given[index]));
    return ordered;
  });
}

void Check::keep_if_worst(data::Batch& batch, double strain) {
  const auto place =
      std::ranges::upper_bound(worst_strains_, strain, std::greater()) - worst_strains_.begin();
  worst_strains_.insert(worst_strains_.begin() + place, strain);
  worst_.insert(worst_.begin() + place, std::move(batch));
  std::size_t count = 0;
  for (std::int64_t samples = 0; count < worst_.size() && samples < most_worst_samples; ++count)
    samples += worst_[count].samples;
  worst_.resize(count);
  worst_strains_.resize(count);
}

Comparison Check::run(const Files& model, const std::string& name, std::string_view stage) {
  announce(options_.progress, "loading both models");
  if (!meanings_) take_first_look();
  if (!repeats_) {
    reference_.reset();
    kept_.clear();
  }
  open(model, name);

  const Effort& effort = options_.effort;
  auto card =
      std::make_unique<Scorecard>(*meanings_, options_.budget, options_.labels, options_.size_was_chosen);
  std::int64_t unseen = 0;
  strains_.clear();
  const auto is_over = [&](bool has_unseen) {
    const std::int64_t done = card->samples();
    announce(options_.progress, stage, done,
             std::max(done, std::min(effort.least, options_.samples.samples)));
    return is_enough(effort, *card, unseen, has_unseen, first_scorecard_ != nullptr);
  };
  options_.samples.visit(effort.least, is_over, [&](data::Batch& batch, bool is_unseen) {
    const Run theirs{batch, expected(strains_.size(), batch)};
    const std::optional<data::Transcript> transcript =
        driver() != nullptr ? driver()->transcript(batch.inputs) : std::nullopt;
    const double strain =
        strains_.emplace_back(card->add(theirs, actual(batch), transcript ? &*transcript : nullptr));
    // A batch that is larger than all the room was kept only so that the first look need not be repeated.
    if (strains_.size() == kept_.size() && bytes_of(kept_.back()) > most_kept_bytes) kept_.pop_back();
    if (is_unseen) unseen += batch.samples;
    if (!first_scorecard_ && effort.gives_up) keep_if_worst(batch, strain);
  });
  latest_.clear();

  Comparison comparison = card->comparison();
  // Constants and shapes say nothing of the outputs that cannot be compared.
  const auto is_exact = [](const OutputNoise& output) { return output.sqnr >= Power{}.decibels(); };
  if (leaves_outputs_out() && std::ranges::all_of(comparison.outputs, is_exact)) comparison.outputs.clear();
  // The steps of a stream are not classes to choose from.
  if (driver() != nullptr && meanings_->readings.front().kind != OutputKind::tokens)
    comparison.top1_agreement.reset();
  comparison.simulated = !targets::get(options_.target).is_like_this_host();
  if (options_.samples.unseen != Selection::Unseen::unknown) comparison.unseen_samples = unseen;
  if (float_metric_)
    comparison.drop = {Quantity::drop, *float_metric_ - metric(model), options_.budget.max_drop};
  if (!first_scorecard_) first_scorecard_ = std::move(card);
  return comparison;
}

void Check::finish(Comparison& comparison, const Files& model, const std::string& name,
                   std::vector<std::string>& warnings) {
  if (alignment().is_needed()) close();
  const targets::Abilities& abilities = targets::get(options_.target).abilities();
  comparison.timed_on_target = abilities.has_onnx_runtime_kernels();
  // Integer kernels are worth another session only where they are the target's.
  if (other_files_ != model || (comparison.simulated && comparison.timed_on_target)) other_.reset();
  runtime::SessionOptions plain = reference_options(options_.threads, original_.bytes);
  // The float model is timed as its users would run it, which is not on mapped weights.
  if (is_large(original_.bytes) && comparison.timed_on_target) {
    comparison.lacked_room_to_time = !runtime::prepare_files_for_weights(original_.bytes);
    if (!comparison.lacked_room_to_time) {
      plain.weights = runtime::Weights::packed_in_files;
      reference_.reset();
    }
  }
  const bool are_warm = reference_ && other_;
  if (!reference_) reference_ = open_chain(original_.files, plain, original_.name);
  std::optional<ScratchFolder> scratch;
  std::vector<std::filesystem::path> timed(model.begin(), model.end());
  if (abilities.is_injected) engine::inject_files(timed, scratch.emplace().path());
  if (!other_)
    other_ = open_chain(timed,
                        comparison.timed_on_target ? reference_options(options_.threads)
                                                   : judging_options(options_.target, options_.threads),
                        name);
  const calibration::Pass first{
      .dataset = options_.samples.dataset, .samples = options_.samples.samples, .enough = 1};
  data::Batch batch;
  first.run("", {}, [&](data::Batch& given) { batch = std::move(given); });
  time_both(*reference_, *other_, are_warm, driver(), batch, options_.progress, comparison);
  close();
  comparison.timed_on_target &= !comparison.lacked_room_to_time;

  if (leaves_outputs_out() && comparison.outputs.empty())
    warnings.emplace_back("no output that the layers affect holds numbers, so the error is not measured");
  for (std::size_t index = 0; const std::string& output : meanings_->names) {
    if (meanings_->readings[index++].kind != OutputKind::ignored && !leaves_outputs_out() &&
        std::ranges::count(comparison.outputs, output, &OutputNoise::name) == 0)
      warnings.push_back(fmt::format("output {} has no finite values to compare", quote(output)));
  }
  if (comparison.int8_time > comparison.float_time && comparison.timed_on_target) {
    warnings.push_back(
        fmt::format("the {} model is slower on this host, {:.3g} ms against {:.3g}; `bitgauge profile "
                    "--layers` shows where",
                    options_.size_was_chosen ? "quantized" : "INT8", comparison.int8_time.count(),
                    comparison.float_time.count()));
  }
}

}  // namespace bitgauge::evaluation
