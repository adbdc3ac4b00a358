#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/names.h"
#include "evaluate/step_measure.h"
#include "report/block_totals.h"
#include "report/page.h"
#include "report/report.h"
#include "report/verdict_words.h"
#include "targets/target.h"

namespace bitgauge::report {
namespace {

std::string size_text(std::uintmax_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size >= 1e9   ? fmt::format("{:.2f} GB", size / 1e9)
         : size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6)
                       : fmt::format("{:.1f} kB", size / 1e3);
}

constexpr std::size_t most_output_lines = 3;
constexpr std::size_t most_warning_lines = 3;
/// Of the operator types in one line.
constexpr std::size_t most_counts = 10;

void add_verdict(Page& page, const FileSummary& before, const FileSummary& after,
                 const Comparison* comparison, const Verdict& verdict) {
  page.line(verdict.status == Verdict::Status::failed ? "FAILED" : word_for(verdict.status), "{}",
            headline(before, after, comparison, verdict));
}

std::string list_text(std::vector<std::string> parts) {
  if (parts.size() > most_counts) {
    parts[most_counts - 1] = fmt::format("{} more types", parts.size() - most_counts + 1);
    parts.resize(most_counts);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_data(Page& page, const DataSummary& data) {
  const std::string count = data.samples < data.available
                                ? fmt::format("{} of {}", data.samples, data.available)
                                : std::to_string(data.samples);
  const std::string skipped =
      data.skipped_files > 0 ? fmt::format("; skipped {} other file(s)", data.skipped_files) : "";
  page.line("data", "{} {}{} from {}{}", count, data.kind == "images" ? "image" : "sample",
            count == "1" ? "" : "s", data.path.string(), skipped);
  if (!data.preprocessing.empty()) page.line("", "{}", data.preprocessing);
}

void add_size(Page& page, const FileSummary& before, const FileSummary& after) {
  page.line(
      "size", "{} → {}, {}", size_text(before.bytes), size_text(after.bytes),
      ratio_text(static_cast<double>(before.bytes) / static_cast<double>(after.bytes), "smaller", "larger"));
}

std::string certainty_text(const Comparison& comparison, const Verdict& verdict) {
  std::string text = fmt::format("on {} sample{}", comparison.samples, comparison.samples == 1 ? "" : "s");
  if (const std::optional<std::int64_t> unseen = comparison.unseen_samples) {
    text += unseen == 0                    ? ", all of which calibration saw"
            : unseen == comparison.samples ? " that calibration did not see"
                                           : fmt::format(", {} of which calibration did not see", *unseen);
  }
  if (comparison.simulated) text += ", without integer kernels, as this host is not the target";
  if (verdict.status == Verdict::Status::unchecked) return text;
  return text + (verdict.certain ? "; the verdict is clear" : "; more samples could change the verdict");
}

/// Those that fail come first. Each shows its first measure, its agreement, and whatever else misses its bar.
void add_outputs(Page& page, const Comparison& comparison) {
  std::vector<const OutputNoise*> outputs;
  for (const OutputNoise& output : comparison.outputs) {
    if (!output.measures.empty()) outputs.push_back(&output);
  }
  std::ranges::stable_partition(outputs, [](const OutputNoise* output) {
    return !std::ranges::all_of(output->measures, &Measure::passed);
  });
  for (std::size_t shown = 0; const OutputNoise* output : outputs) {
    ++shown;
    if (shown == most_output_lines && outputs.size() > shown)
      return page.line("", "and {} more outputs, which --json lists", outputs.size() - shown + 1);
    std::vector<std::string> figures;
    for (const Measure& measure : output->measures) {
      if (figures.size() < 2 || !measure.passed()) figures.push_back(measure_text(measure));
    }
    page.line("", "{}, as {}: {}", output->name, word_for(output->kind), fmt::join(figures, ", "));
  }
}

void add_tokens(Page& page, const Comparison& comparison) {
  if (const std::optional<TokenFigures>& prompt = comparison.prompt) {
    page.line("prompt", "{} token(s): {}", prompt->tokens,
              tokens_text(*prompt, {Quantity::divergence, prompt->divergence}));
  }
  if (const std::optional<TokenFigures>& steps = comparison.steps) {
    const Measure plain{Quantity::divergence, steps->divergence};
    page.line("single steps", "{} token(s): {}", steps->tokens,
              tokens_text(*steps, evaluation::step_measure(comparison).value_or(plain)));
  }
}

void add_comparison(Page& page, const Comparison& comparison, const Verdict& verdict) {
  if (comparison.timed_on_target) {
    page.line("time", "{} → {}, {} (batch {}, on this host)", time_text(comparison.float_time),
              time_text(comparison.int8_time),
              ratio_text(comparison.float_time / comparison.int8_time, "faster", "slower"), comparison.batch);
  } else if (comparison.lacked_room_to_time) {
    page.line("time",
              "unknown: TMPDIR needs twice the float model's size to time it; try `bitgauge profile`");
  } else {
    page.line("time", "unknown: the model was simulated in ONNX Runtime, which is not the target");
  }
  page.line("check", "{}", certainty_text(comparison, verdict));
  if (comparison.size_was_chosen)
    page.line("", "as the size was chosen, wide bars replace the usual ones, and fail only a broken model");
  add_outputs(page, comparison);
  add_tokens(page, comparison);
  if (comparison.float_accuracy && comparison.int8_accuracy) {
    page.line("accuracy", "{:.1f}% → {:.1f}%", 100 * *comparison.float_accuracy,
              100 * *comparison.int8_accuracy);
  }
}

/// One for each number of bits.
std::vector<std::string> format_lines(const BlockSummary& blocks, double all_weights) {
  struct Group {
    std::int64_t layers = 0;
    std::int64_t weights = 0;
    std::set<int> blocks;
  };
  std::map<int, Group> groups;
  for (const BlockSummary::Layer& layer : blocks.layers) {
    Group& group = groups[layer.bits];
    ++group.layers;
    group.weights += layer.weights;
    group.blocks.insert(layer.block);
  }
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const auto& [bits, group] : groups) {
    lines.push_back(fmt::format("{} bits for {} layer(s), with {:.1f}% of the weights, in blocks of {}", bits,
                                group.layers, 100 * static_cast<double>(group.weights) / all_weights,
                                fmt::join(group.blocks, " or ")));
  }
  return lines;
}

void add_fusions(Page& page, const Fusions& fusions) {
  std::vector<std::string> fused;
  for (const auto& [count, what] : {std::pair{fusions.attentions, "attention(s)"},
                                    {fusions.rotary_embeddings, "rotary embedding(s)"},
                                    {fusions.normalisations, "normalisation(s)"}}) {
    if (count > 0) fused.push_back(fmt::format("{} {}", count, what));
  }
  if (!fused.empty()) page.line("fused", "{}", fmt::join(fused, ", "));
}

void add_blocks(Page& page, const QuantizeSummary& summary, const BlockSummary& blocks) {
  const BlockTotals totals(blocks);
  const std::vector<std::string> lines = format_lines(blocks, static_cast<double>(totals.weights));
  for (const std::string& line : lines) page.line(&line == lines.data() ? "weights" : "", "{}", line);
  if (lines.size() > 1) page.line("", "{:.2f} bits for the mean weight, without scales", totals.mean_bits);

  if (!summary.recipe.empty()) {
    page.line("rounding", "as the recipe {} says", summary.recipe.string());
  } else if (blocks.is_compensated) {
    page.line("rounding", "guided by the samples, in {:.1f} s", summary.calibration_time.count() / 1000);
  } else {
    page.line("rounding", "without samples{}",
              summary.data.kind.empty() ? "; --data would guide it, for less error at the same size" : "");
  }

  add_fusions(page, blocks.fusions);
}

void add_encoder_fusions(Page& page, const QuantizeSummary& summary) {
  const Fusions& fusions = summary.encoder_fusions;
  if (!summary.is_fused) {
    if (fusions.attentions > 0)
      page.line("not fused",
                "--fuse would give {} attention(s) ONNX Runtime's own operator, which can be faster",
                fusions.attentions);
  } else if (fusions.attentions + fusions.normalisations == 0) {
    page.line("fused", "no attention or normalisation, as none was recognised");
  } else {
    add_fusions(page, fusions);
  }
}

void add_repairs(Page& page, const Repairs& repairs) {
  std::vector<std::string> parts;
  for (const auto& [count, what] : {std::pair{repairs.smoothed_tensors, "tensor(s) smoothed"},
                                    {repairs.equalized_tensors, "tensor(s) equalized"},
                                    {repairs.corrected_biases, "bias(es) corrected"},
                                    {repairs.narrowed_weights, "weight(s) narrowed"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, what));
  }
  if (!parts.empty()) page.line("repairs", "{}", fmt::join(parts, ", "));
}

void add_search(Page& page, const SearchSummary& search) {
  using Kind = SearchSummary::Change::Kind;
  std::vector<std::string> parts;
  for (const auto& [kind, what] : {std::pair{Kind::range, "other range(s)"},
                                   {Kind::compensated, "layer(s) with compensated rounding"},
                                   {Kind::dynamic, "made dynamic"},
                                   {Kind::weights, "left with integer weights only"},
                                   {Kind::floating, "made float"}}) {
    if (const auto count = std::ranges::count(search.changes, kind, &SearchSummary::Change::kind); count > 0)
      parts.push_back(fmt::format("{} {}", count, what));
  }
  page.line("search", "{} trial(s) in {:.1f} s, because at first {}", search.trials,
            search.time.count() / 1000, failure_text(search.first));
  if (!parts.empty()) page.line("", "{}", fmt::join(parts, ", "));
}

/// A line for each reason, those of layers first. An operator type with one node there shows its name.
std::vector<std::string> reason_lines(const std::vector<FloatNode>& nodes, bool integer_weights) {
  std::map<std::string, std::map<std::string, std::vector<std::string>>> groups;
  for (const FloatNode& node : nodes) {
    if (node.integer_weights == integer_weights) groups[node.reason][node.op_type].push_back(node.name);
  }
  std::vector<std::string> of_layers;
  std::vector<std::string> others;
  for (const auto& [reason, types] : groups) {
    std::vector<std::string> counts;
    for (const auto& [op_type, names] : types) {
      counts.push_back(names.size() == 1 && types.size() < 4 ? fmt::format("{} {}", op_type, quote(names[0]))
                                                             : fmt::format("{} {}", names.size(), op_type));
    }
    const bool has_layers = types.contains("Conv") || types.contains("Gemm") || types.contains("MatMul");
    (has_layers ? of_layers : others).push_back(fmt::format("{}: {}", list_text(counts), reason));
  }
  of_layers.insert(of_layers.end(), others.begin(), others.end());
  return of_layers;
}

void add_lines(Page& page, std::string_view label, const std::vector<std::string>& lines, std::int64_t room) {
  for (std::int64_t shown = 0; shown < std::min(std::ssize(lines), room); ++shown) {
    const std::int64_t hidden = shown + 1 == room ? std::ssize(lines) - room : 0;
    page.line(shown == 0 ? label : "", "{}{}", lines[shown],
              hidden > 0 ? fmt::format("; and {} more reason(s), which --json lists", hidden) : "");
  }
}

/// `room` is at least 3 lines.
void add_nodes(Page& page, const QuantizeSummary& summary, std::int64_t room) {
  std::vector<std::string> counts;
  counts.reserve(summary.integer_nodes.size());
  for (const auto& [op_type, count] : summary.integer_nodes)
    counts.push_back(fmt::format("{} {}", count, op_type));
  page.line(summary.format == NumberFormat::fp8 ? "in FP8" : "in integers", "{}",
            counts.empty() ? "nothing" : fmt::format("{}", fmt::join(counts, ", ")));
  const std::vector<std::string> weights = reason_lines(summary.float_nodes, true);
  std::vector<std::string> floats = reason_lines(summary.float_nodes, false);
  if (floats.empty()) floats.emplace_back(weights.empty() ? "nothing" : "nothing else");
  const std::int64_t for_weights =
      std::min(std::ssize(weights), std::max((room - 1) / 2, room - 1 - std::ssize(floats)));
  add_lines(page, "weights only", weights, for_weights);
  add_lines(page, "in float", floats, room - 1 - for_weights);
}

}  // namespace

std::string to_text(const QuantizeSummary& summary) {
  Page page;
  add_verdict(page, summary.float_model, summary.int8_model,
              summary.comparison ? &*summary.comparison : nullptr, summary.verdict);
  page.line("wrote", "{} from {}, for target {}", summary.int8_model.path.string(),
            summary.float_model.path.string(), word_for(summary.target));
  if (targets::get(summary.target).abilities().is_injected && !summary.blocks)
    page.line("", "its speed needs our operators: replace_with_kernel_inject, or `bitgauge inject`");
  if (const std::size_t count = summary.left_out.size(); count > 0)
    page.line("", "without {}{}", summary.left_out.front().string(),
              count > 1 ? fmt::format(" and {} more files of weights, which --json lists", count - 1) : "");
  if (!summary.data.kind.empty()) add_data(page, summary.data);
  if (summary.blocks) {
    add_blocks(page, summary, *summary.blocks);
  } else if (!summary.recipe.empty()) {
    page.line("calibration", "none: as the recipe {} says", summary.recipe.string());
  } else if (summary.mode == Mode::dynamic) {
    page.line("calibration", "none: ranges are found in each run");
  } else if (summary.calibration_time == Milliseconds()) {
    page.line("calibration", "none: only weights are rounded");
  } else {
    page.line("calibration", "{}, in {:.1f} s{}", word_for(summary.method),
              summary.calibration_time.count() / 1000, summary.repairs.second_pass ? " and two passes" : "");
  }
  add_repairs(page, summary.repairs);
  if (summary.search) add_search(page, *summary.search);

  Page figures;
  add_size(figures, summary.float_model, summary.int8_model);
  if (summary.comparison) add_comparison(figures, *summary.comparison, summary.verdict);
  add_encoder_fusions(figures, summary);
  const std::size_t warnings = std::min(summary.warnings.size(), most_warning_lines);
  const std::int64_t room = screen_lines - page.lines() - figures.lines() -
                            static_cast<std::int64_t>(warnings > 0 ? warnings + 1 : 0);
  add_nodes(page, summary, std::max<std::int64_t>(room, 3));
  page.append(figures);
  return page.finish(summary.warnings);
}

std::string to_text(const CalibrateSummary& summary) {
  Page page;
  page.line("wrote", "{} ({}) from {}", summary.statistics.path.string(), size_text(summary.statistics.bytes),
            summary.float_model.path.string());
  add_data(page, summary.data);
  page.line("calibration", "shard {}/{}, {} tensors, in {:.1f} s", summary.shard.index, summary.shard.count,
            summary.tensors, summary.calibration_time.count() / 1000);
  return page.finish({});
}

std::string to_text(const EvaluateSummary& summary) {
  Page page;
  add_verdict(page, summary.float_model, summary.int8_model, &summary.comparison, summary.verdict);
  page.line("models", "{} → {}", summary.float_model.path.string(), summary.int8_model.path.string());
  add_data(page, summary.data);
  add_size(page, summary.float_model, summary.int8_model);
  add_comparison(page, summary.comparison, summary.verdict);
  return page.finish(summary.warnings);
}

}  // namespace bitgauge::report
