#include "pipeline/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "calibrate/pass.h"
#include "core/fail.h"
#include "core/option.h"
#include "data/text.h"
#include "formats/blocks.h"
#include "ir/files.h"
#include "ir/layer.h"
#include "ir/operators.h"
#include "ir/standard.h"
#include "observe/range_search.h"
#include "passes/prepare.h"
#include "pipeline/bar.h"
#include "pipeline/output_folder.h"
#include "plan/exclusions.h"
#include "plan/planner.h"

namespace bitgauge::pipeline {
namespace {

void check(const Budget& budget, bool has_data) {
  if (!std::isfinite(budget.min_sqnr.value_or(0)))
    fail<ValueError>("{} must be a number of decibels, but is {}", option("min_sqnr"),
                     budget.min_sqnr.value_or(0));
  if (const double drop = budget.max_drop.value_or(0); !std::isfinite(drop) || drop < 0)
    fail<ValueError>("{} must be at least 0, but is {}", option("max_drop"), drop);
  if (budget.metric && !budget.labels.empty())
    fail<ValueError>("give {} or a metric, not both", option("labels"));
  const bool measurable = budget.metric || !budget.labels.empty();
  if (budget.max_drop && !measurable) fail<ValueError>("{} needs {}", option("max_drop"), option("labels"));
  if (!budget.max_drop && measurable)
    fail<ValueError>("{} needs {}", budget.metric ? "a metric" : option("labels"), option("max_drop"));
  if (has_limit(budget) && !has_data) fail<ValueError>("a budget needs {} to judge on", option("data"));
}

void check_recipe_stands_alone(const QuantizeOptions& options) {
  const char* const for_ranges = find_option_for_ranges(options);
  for (const auto& [given, flag] : {std::pair{for_ranges != nullptr, for_ranges},
                                    {options.target != QuantizeOptions().target, "target"},
                                    {!options.exclude.empty(), "exclude"},
                                    {options.bits.has_value(), "bits"},
                                    {options.block.has_value(), "block"},
                                    {options.max_size.has_value(), "max_size"},
                                    {options.fuse, "fuse"}}) {
    if (given)
      fail<ValueError>("{} holds every decision, so it takes no {}; edit the recipe instead",
                       option("recipe"), option(flag));
  }
}

void check_blocks(const QuantizeOptions& options) {
  if (const int bits = options.bits.value_or(4);
      !is_valid(formats::BlockFormat{bits, formats::smallest_block}))
    fail<ValueError>("{} must be 4 or 8, but is {}", option("bits"), bits);
  if (const int block = options.block.value_or(formats::smallest_block);
      !is_valid(formats::BlockFormat{4, block}))
    fail<ValueError>("{} must be 16, 32, 64, 128 or 256, but is {}", option("block"), block);
  if (options.bits && options.max_size)
    fail<ValueError>("{} chooses the bits of each layer, so it takes no {}", option("max_size"),
                     option("bits"));
  const std::string flag = option(options.bits ? "bits" : options.max_size ? "max_size" : "block");
  const targets::Abilities& abilities = targets::get(options.target).abilities();
  // A size is met by giving some layers 8 bits.
  if (const int bits = options.bits.value_or(8); !abilities.has_blocks(bits)) {
    fail<ValueError>("{} needs blocks of {} bits, which target {} cannot run; choose {}{}", flag, bits,
                     word_for(options.target), targets::names_of_those([&](const targets::Abilities& other) {
                       return other.has_blocks(bits);
                     }),
                     abilities.has_blocks(4) ? fmt::format(", or {} 4", option("bits")) : "");
  }
  if (options.block && std::ranges::count(abilities.block_lengths, *options.block) == 0)
    fail<ValueError>("{} must be {} for target {}, but is {}", option("block"),
                     either(abilities.block_lengths), word_for(options.target), *options.block);
  if (const char* const other = find_option_for_ranges(options))
    fail<ValueError>("{} stores weights in blocks, so it takes no {}", flag, option(other));
}

/// No file need exist yet.
void check_outputs_differ(const QuantizeOptions& options) {
  const auto place = [](const std::filesystem::path& path) {
    std::error_code error;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  std::vector<std::pair<std::filesystem::path, const char*>> taken{
      {options.output, "the quantized model"},
      {ir::external_data_path(options.output), "the quantized model"}};
  for (const auto& [path, flag, what] : {std::tuple{options.report, "report", "the report"},
                                         {options.save_recipe, "save_recipe", "the recipe"}}) {
    if (path.empty()) continue;
    for (const auto& [other, name] : taken) {
      if (place(path) == place(other))
        fail<ValueError>("{} {} would replace {}; choose another name", option(flag), quote(path.string()),
                         name);
    }
    taken.emplace_back(path, what);
  }
}

/// A model whose only layers are fragile has nothing else to give, so those get integer weights.
void find_something_to_quantize(const ir::Model& model, plan::Options& options) {
  plan::Options unhindered{.target = options.target, .mode = options.mode};
  if (!plan::draft(model, unhindered).layout.steps.empty()) return;
  options.takes_light_layers = unhindered.takes_light_layers = true;
  const plan::Settled draft = plan::draft(model, unhindered);
  if (!draft.layout.steps.empty()) return;
  for (const ir::Node* node : model.nodes()) {
    if (weight_inputs(*node).empty()) continue;
    fail("{} has nothing to quantize: its layers stay float, such as {} {}, because {}", name_of(model),
         printable(node->op_type), quote(node->name), draft.choices[node->position].reason);
  }
  fail("{} has nothing to quantize: it has no Conv, Gemm, MatMul, large table or other layer with weights",
       name_of(model));
}

}  // namespace

void check(const QuantizeOptions& options, bool has_data) {
  calibration::check_counts(options.data, options.threads);
  if (!options.recipe.empty()) check_recipe_stands_alone(options);
  const targets::Abilities& abilities = targets::get(destination_of(options)).abilities();
  if (asks_for_blocks(options)) {
    check_blocks(options);
  } else if (options.mode == Mode::dynamic || options.mode == Mode::weights) {
    if (!options.statistics.empty())
      fail<ValueError>("{} {} takes no {}", option("mode"), word_for(options.mode), option("statistics"));
    if (options.mode == Mode::dynamic && !abilities.has_dynamic_ranges)
      fail<ValueError>("{} has no {} dynamic", abilities.runtime, option("mode"));
  } else if (options.mode == Mode::calibrated && !has_data && options.statistics.empty()) {
    fail<ValueError>("{} static needs {} or {}", option("mode"), option("data"), option("statistics"));
  }
  if (options.fuse && !abilities.is_onnx_runtime)
    fail<ValueError>(
        "{} needs {} {}", option("fuse"), option("target"),
        targets::names_of_those([](const targets::Abilities& each) { return each.is_onnx_runtime; }));
  observe::check(range_options(options));
  if (options.verify < 0)
    fail<ValueError>("{} must be at least 0, but is {}", option("verify"), options.verify);
  check(options.budget, has_data);
  check_outputs_differ(options);
}

const char* find_option_for_ranges(const QuantizeOptions& options) {
  const QuantizeOptions defaults;
  for (const auto& [given, flag] : {std::pair{options.mode != defaults.mode, "mode"},
                                    {options.format != defaults.format, "format"},
                                    {options.method != defaults.method, "method"},
                                    {!options.statistics.empty(), "statistics"},
                                    {options.budget.min_sqnr.has_value(), "min_sqnr"},
                                    {options.budget.max_drop.has_value(), "max_drop"}}) {
    if (given) return flag;
  }
  return nullptr;
}

std::uintmax_t parse_byte_count(std::string_view option, std::string_view text) {
  static const std::map<std::string, double> units{
      {"", 1},     {"b", 1},        {"k", 1e3}, {"kb", 1e3}, {"kib", 0x1p10}, {"m", 1e6},
      {"mb", 1e6}, {"mib", 0x1p20}, {"g", 1e9}, {"gb", 1e9}, {"gib", 0x1p30}};
  double number = 0;
  const char* const rest = std::from_chars(text.begin(), text.end(), number).ptr;
  const auto unit = units.find(data::lower_case(data::trim({rest, text.end()})));
  if (unit == units.end() || !(number * unit->second >= 1 && number * unit->second < 1e18))
    fail<ValueError>("{} must be a size such as 105MB, 1.5GB or 800KiB, but is {}", option, quote(text));
  return std::llround(number * unit->second);
}

void check_outputs_are_outside(const QuantizeOptions& options) {
  for (const auto& [path, flag] :
       {std::pair{options.report, "report"}, {options.save_recipe, "save_recipe"}}) {
    if (path.empty() || !lies_within(path, options.output)) continue;
    fail<ValueError>("{} {} lies in the output folder, which is replaced as a whole; put it beside that",
                     option(flag), quote(path.string()));
  }
}

RangeOptions range_options(const QuantizeOptions& options) {
  const formats::Format& format = targets::get(destination_of(options)).abilities().activations;
  // A narrower range would make the levels of FP8 no finer.
  const bool takes_extremes = format.is_float && options.method == RangeMethod::mse;
  return {takes_extremes ? RangeMethod::minmax : options.method, format.levels(), format.symmetric,
          options.percentile};
}

plan::Options prepare_for(ir::Model& model, const QuantizeOptions& options, bool has_data, bool takes_blocks,
                          std::vector<std::string>& warnings) {
  std::set<std::string> never_there;
  for (const std::string& word : options.exclude) {
    if (plan::nodes_matching(model, word).empty()) never_there.insert(word);
  }
  passes::prepare(model);

  plan::Options result{
      .target = destination_of(options),
      .mode = options.mode == Mode::automatic ? Mode::calibrated : options.mode,
      .takes_light_layers = has_data && mends(options),
      .minds_speed = options.mode == Mode::automatic,
      .rounds_attention = has_data && mends(options) && !takes_blocks &&
                          !targets::get(destination_of(options)).abilities().fused_heads.empty()};
  for (const std::string& word : std::set(options.exclude.begin(), options.exclude.end())) {
    const std::set<std::string> nodes = plan::nodes_matching(model, word);
    result.excluded.insert(nodes.begin(), nodes.end());
    if (!nodes.empty()) continue;
    if (!never_there.contains(word)) {
      warnings.push_back(
          fmt::format("{} {} has no effect: it was folded into a weight or layer, so exclude that layer",
                      option("exclude"), quote(word)));
    } else if (ir::is_operator_type(word)) {
      warnings.push_back(
          fmt::format("{} {} has no effect: the model has no such operator", option("exclude"), quote(word)));
    } else if (plan::is_pattern(word)) {
      fail<ValueError>("{} {} matches no node of {}", option("exclude"), quote(word), name_of(model));
    } else {
      fail<ValueError>("{} {} is neither a node of {} nor an operator type", option("exclude"), quote(word),
                       name_of(model));
    }
  }
  if (!options.recipe.empty()) return result;
  if (options.mode == Mode::automatic && !calibrates(options, has_data) && !takes_blocks) {
    play_safe(model, result);
    warnings.push_back(fmt::format(
        "with no {} to check on, only weights are rounded and the model is no faster; give {}, or force {}",
        option("data"), option("data"),
        option("mode") + (options.statistics.empty() ? " dynamic" : " static to use the statistics")));
  }
  find_something_to_quantize(model, result);
  return result;
}

// The first step and the later ones share those layers' weights, and the encoder's keys and values are made
// only once.
void start_decoder_dynamic(const ir::Model& prepared, plan::Options& options) {
  if (!targets::get(options.target).abilities().has_dynamic_ranges) return;
  for (ir::Node* node : prepared.nodes()) {
    if (node->is_any({"Gemm", "MatMul"}) && std::ranges::any_of(weights_of(*node), ir::is_shared))
      options.limits.try_emplace(node->name, recipe::Rung::dynamic_ranges, "it reads one token at a time");
  }
}

void play_safe(const ir::Model& prepared, plan::Options& options) {
  options = {.target = options.target,
             .mode = Mode::weights,
             .excluded = options.excluded,
             .limits = plan::spare_small_layers(prepared)};
}

}  // namespace bitgauge::pipeline
