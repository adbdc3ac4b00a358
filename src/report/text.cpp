#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/names.h"
#include "report/page.h"
#include "report/report.h"

namespace bitgauge::report {
namespace {

std::string size_text(std::uintmax_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size >= 1e9   ? fmt::format("{:.2f} GB", size / 1e9)
         : size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6)
                       : fmt::format("{:.1f} kB", size / 1e3);
}

std::string decibel_text(double sqnr) { return sqnr >= 300 ? "exact" : fmt::format("{:.1f} dB", sqnr); }

std::string ratio_text(double ratio, std::string_view better, std::string_view worse) {
  return ratio >= 1 ? fmt::format("{:.2f}× {}", ratio, better) : fmt::format("{:.2f}× {}", 1 / ratio, worse);
}

void add_data(Page& page, const DataSummary& data) {
  const std::string count = data.samples < data.available
                                ? fmt::format("{} of {}", data.samples, data.available)
                                : std::to_string(data.samples);
  const std::string skipped =
      data.skipped_files > 0 ? fmt::format("; skipped {} other file(s)", data.skipped_files) : "";
  page.line("data", "{} {} from {}{}", count, data.kind == "images" ? "images" : "samples",
            data.path.string(), skipped);
  if (!data.preprocessing.empty()) page.line("", "{}", data.preprocessing);
}

void add_size(Page& page, const FileSummary& before, const FileSummary& after) {
  page.line(
      "size", "{} → {}, {}", size_text(before.bytes), size_text(after.bytes),
      ratio_text(static_cast<double>(before.bytes) / static_cast<double>(after.bytes), "smaller", "larger"));
}

void add_comparison(Page& page, const Comparison& comparison) {
  page.line("time", "{} → {}, {} (batch {}, on this host)", time_text(comparison.float_time),
            time_text(comparison.int8_time),
            ratio_text(comparison.float_time / comparison.int8_time, "faster", "slower"), comparison.batch);
  page.line("error", "signal-to-noise on {} samples{}", comparison.samples,
            comparison.simulated ? ", without integer kernels, as this host is not the target" : "");
  for (const OutputNoise& output : comparison.outputs) {
    const auto& worst = output.worst_channel;
    page.line("", "{}: {}{}{}", output.name, decibel_text(output.sqnr),
              output.cosine ? fmt::format(", cosine {:.4f}", *output.cosine) : "",
              worst ? fmt::format("; worst channel {} (index {} of axis {})", decibel_text(worst->sqnr),
                                  worst->index, worst->axis)
                    : "");
  }
  if (comparison.top1_agreement)
    page.line("top-1", "{:.1f}% agreement with float", 100 * *comparison.top1_agreement);
  if (comparison.float_accuracy && comparison.int8_accuracy) {
    page.line("accuracy", "{:.1f}% → {:.1f}%", 100 * *comparison.float_accuracy,
              100 * *comparison.int8_accuracy);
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

void add_budget(Page& page, const BudgetSummary& budget) {
  std::vector<std::string> figures;
  if (budget.sqnr)
    figures.push_back(fmt::format("{} on {} unseen samples", decibel_text(*budget.sqnr), budget.samples));
  if (budget.drop) figures.push_back(fmt::format("a drop of {:.3g}", *budget.drop));
  page.line("budget", "{}", fmt::join(figures, ", "));
  page.line("", "{} layer(s) made dynamic and {} made float, after {} trial(s)", budget.made_dynamic.size(),
            budget.made_float.size(), budget.trials);
}

/// A line for each reason. An operator type with one node there shows its name.
void add_float_nodes(Page& page, std::string_view label, const std::vector<FloatNode>& nodes,
                     bool integer_weights) {
  std::map<std::string, std::map<std::string, std::vector<std::string>>> groups;
  for (const FloatNode& node : nodes) {
    if (node.integer_weights == integer_weights) groups[node.reason][node.op_type].push_back(node.name);
  }
  if (groups.empty() && !integer_weights) page.line(label, "nothing{}", nodes.empty() ? "" : " else");
  constexpr std::size_t most_lines = 12;
  for (std::size_t lines = 0; const auto& [reason, types] : groups) {
    if (lines == most_lines)
      return page.line("", "and {} more reasons; --json lists every node", groups.size() - lines);
    std::vector<std::string> counts;
    for (const auto& [op_type, names] : types) {
      counts.push_back(names.size() == 1 ? fmt::format("{} {}", op_type, quote(names[0]))
                                         : fmt::format("{} {}", names.size(), op_type));
    }
    page.line(lines++ == 0 ? label : "", "{}: {}", fmt::join(counts, ", "), reason);
  }
}

void add_nodes(Page& page, const QuantizeSummary& summary) {
  std::vector<std::string> counts;
  counts.reserve(summary.integer_nodes.size());
  for (const auto& [op_type, count] : summary.integer_nodes)
    counts.push_back(fmt::format("{} {}", count, op_type));
  page.line("in integers", "{}", counts.empty() ? "nothing" : fmt::format("{}", fmt::join(counts, ", ")));
  add_float_nodes(page, "weights only", summary.float_nodes, true);
  add_float_nodes(page, "in float", summary.float_nodes, false);
}

}  // namespace

std::string to_text(const QuantizeSummary& summary) {
  Page page;
  page.line("wrote", "{} from {}, for target {}", summary.int8_model.path.string(),
            summary.float_model.path.string(), word_for(summary.target));
  if (!summary.data.kind.empty()) add_data(page, summary.data);
  if (!summary.recipe.empty()) {
    page.line("calibration", "none: as the recipe {} says", summary.recipe.string());
  } else if (summary.mode == Mode::weights) {
    page.line("calibration", "none: only weights are rounded");
  } else if (summary.mode == Mode::dynamic) {
    page.line("calibration", "none: ranges are found in each run");
  } else {
    page.line("calibration", "{}, in {:.1f} s{}", word_for(summary.method),
              summary.calibration_time.count() / 1000, summary.repairs.second_pass ? " and two passes" : "");
  }
  add_repairs(page, summary.repairs);
  if (summary.budget) add_budget(page, *summary.budget);
  add_nodes(page, summary);
  add_size(page, summary.float_model, summary.int8_model);
  if (summary.comparison) {
    add_comparison(page, *summary.comparison);
  } else {
    page.line("error", "not measured, and neither is time");
  }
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
  page.line("models", "{} → {}", summary.float_model.path.string(), summary.int8_model.path.string());
  add_data(page, summary.data);
  add_size(page, summary.float_model, summary.int8_model);
  add_comparison(page, summary.comparison);
  return page.finish(summary.warnings);
}

}  // namespace bitgauge::report
