#include <fmt/ranges.h>

#include <algorithm>

#include "report/page.h"
#include "report/profile_words.h"
#include "report/report.h"

namespace bitgauge::report {
namespace {

char letter(std::size_t model) { return static_cast<char>('A' + model); }

std::string injected_text(const Injected& injected) {
  std::vector<std::string> counts;
  for (const auto& [op_type, count] : injected) counts.push_back(fmt::format("{} {}", count, op_type));
  return fmt::format("{}", fmt::join(counts, ", "));
}

std::string heading(const ProfileSummary& summary) {
  Page page;
  for (std::size_t model = 0; model < summary.models.size(); ++model) {
    page.line(fmt::format("model {}", letter(model)), "{}", summary.models[model].path.string());
    if (!summary.injected.empty() && !summary.injected[model].empty())
      page.line("", "injected: {}", injected_text(summary.injected[model]));
  }
  page.line("device", "{}", device_text(summary.device));
  if (summary.device.kind == Device::Kind::cuda)
    page.line("",
              "ONNX Runtime's CUDA provider computes an INT8 model's layers in float, so these are no "
              "integer times");
  page.line("data", "{}", summary.data ? summary.data->path.string() : "random");
  if (summary.data && !summary.data->preprocessing.empty()) page.line("", "{}", summary.data->preprocessing);
  if (summary.trace) page.line("trace", "{}, for ui.perfetto.dev", summary.trace->path.string());
  return page.finish({});
}

std::string timing_table(const ProfileSummary& summary) {
  constexpr std::string_view row = "{:>5} {:>5} {:>5} {:>11} {:>11} {:>11} {:>10} {:>11}{}\n";
  std::string text =
      fmt::format(row, "batch", "model", "runs", "median", "p90", "p99", "samples/s", "end to end",
                  summary.models.size() > 1 ? "  speed over A (middle half of the runs)" : "");
  for (const BatchProfile& batch : summary.batches) {
    for (std::size_t index = 0; const ModelProfile& model : batch.models) {
      const auto& speedup = batch.speedup;
      const std::string ratio =
          index > 0 && speedup
              ? fmt::format("  {:.2f}× ({:.2f} to {:.2f})", speedup->median, speedup->low, speedup->high)
              : "";
      text += fmt::format(row, batch.batch, letter(index++), batch.runs, time_text(model.model_time.median),
                          time_text(model.model_time.p90), time_text(model.model_time.p99),
                          fmt::format("{:.1f}", model.samples_per_second), time_text(model.end_to_end.median),
                          ratio);
    }
  }
  return text;
}

/// Empty unless there is a decoder.
std::string token_table(const ProfileSummary& summary) {
  constexpr std::string_view row = "{:>5} {:>7} {:>12} {:>16} {:>6} {:>17}\n";
  const auto rate = [](std::optional<double> value) { return value ? fmt::format("{:.1f}", *value) : "-"; };
  std::string text;
  for (const BatchProfile& batch : summary.batches) {
    for (std::size_t index = 0; index < batch.models.size(); ++index) {
      const std::optional<TokenTimes>& times = batch.models[index].tokens;
      if (!times) continue;
      text += fmt::format(row, letter(index), times->prompt_tokens, time_text(times->first_token),
                          rate(times->prompt_tokens_per_second), times->steps,
                          rate(times->decoded_tokens_per_second));
    }
  }
  if (text.empty()) return text;
  return '\n' +
         fmt::format(row, "model", "prompt", "first token", "prompt tokens/s", "steps", "decoded tokens/s") +
         text;
}

std::string layer_tables(const ModelProfile& model) {
  constexpr std::string_view row = "{:>11} {:>6}  {:<10}  {:<26} {}\n";
  const auto line = [&](const LayerTime& layer, const std::string& last) {
    return fmt::format(row, time_text(layer.time), fmt::format("{:.1f}%", 100 * layer.share),
                       word_for(layer.arithmetic), printable(layer.op_type), last);
  };
  std::string text = fmt::format(row, "time", "share", "runs in", "operator", "nodes");
  for (const LayerTime& type : model.operators) text += line(type, std::to_string(type.nodes));
  text += '\n' + fmt::format(row, "time", "share", "runs in", "operator", "node");
  for (const LayerTime& node : model.nodes) text += line(node, printable(node.name));
  return text;
}

double float_share(const ModelProfile& model) {
  double share = 0;
  for (const LayerTime& type : model.operators)
    share += type.arithmetic == Arithmetic::floating ? type.share : 0;
  return share;
}

}  // namespace

std::string to_text(const InjectSummary& summary) {
  Page page;
  page.line("wrote", "{} from {}", summary.output.path.string(), summary.model.path.string());
  page.line("injected", "{}", injected_text(summary.injected));
  page.line("needs", "libbitgauge_operators.so in its session; bitgauge.operator_library() gives the path");
  return page.finish({});
}

std::string to_text(const ProfileSummary& summary) {
  std::string text = heading(summary);
  for (const BatchProfile& batch : summary.batches) {
    for (std::size_t index = 0; index < batch.models.size(); ++index) {
      const ModelProfile& model = batch.models[index];
      if (model.nodes.empty()) continue;
      text += fmt::format("\nLayers of model {} at batch {}: {:.1f}% of their time is in float\n\n{}",
                          letter(index), batch.batch, 100 * float_share(model), layer_tables(model));
    }
  }
  // Last, so that long tables of layers do not scroll it away.
  return text + '\n' + timing_table(summary) + token_table(summary);
}

}  // namespace bitgauge::report
