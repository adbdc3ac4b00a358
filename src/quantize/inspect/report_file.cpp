#include "quantize/inspect/report_file.h"

#include <algorithm>

#include "core/fail.h"
#include "quantize/inspect/distributions.h"
#include "quantize/inspect/layers.h"
#include "quantize/output_file.h"
#include "quantize/pass.h"
#include "report/html.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

constexpr const char* float_file = "float.onnx";
constexpr const char* int8_file = "int8.onnx";

/// Neither file need exist yet.
bool same_place(const fs::path& first, const fs::path& second) {
  std::error_code error;
  const auto place = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  return place(first) == place(second);
}

/// In the order in which the network comes to them.
std::vector<report::TensorFinding> describe_tensors(const graph::Plan& plan, const graph::Parts& parts,
                                                    const Sketches& sketches) {
  std::vector<report::TensorFinding> tensors;
  for (const auto& [name, tensor] : plan.tensors) {
    const auto sketch = sketches.find(name);
    tensors.push_back(
        describe_tensor(name, tensor.parameters, sketch == sketches.end() ? nullptr : &sketch->second));
  }
  std::ranges::stable_sort(tensors, {}, [&](const report::TensorFinding& tensor) -> std::size_t {
    const auto part = parts.of_tensor.find(tensor.name);
    return part == parts.of_tensor.end() ? 0 : part->second + 1;
  });
  return tensors;
}

/// The INT8 model is sound by now, and is not given up for a figure that cannot be had. Returns why not.
std::string attempt(void (*measure)(const Inspection&, report::Findings&), const Inspection& inspection,
                    report::Findings& findings) {
  bool cancelling = false;  // The caller's own function may throw an Error too.
  QuantizeOptions options = inspection.options;
  options.progress = [&](std::string_view stage, std::int64_t done, std::int64_t total) {
    cancelling = true;
    announce(inspection.options.progress, stage, done, total);
    cancelling = false;
  };
  try {
    measure({inspection.float_model, inspection.int8_model, inspection.parts, inspection.dataset, options},
            findings);
    return "";
  } catch (const Error& error) {
    if (cancelling) throw;
    return error.what();
  }
}

}  // namespace

struct ReportFile::State {
  State(const QuantizeOptions& options, std::span<const fs::path> inputs)
      : options(options), file(options.report, inputs) {}

  const QuantizeOptions& options;
  OutputFile file;
  report::Findings findings;
  std::optional<graph::Parts> parts;
  /// The float model waits here, so that it takes no memory while the INT8 one is verified.
  std::optional<ScratchFolder> scratch;
};

ReportFile::ReportFile() = default;
ReportFile::ReportFile(ReportFile&& other) noexcept = default;
ReportFile::~ReportFile() = default;

void ReportFile::reserve(const QuantizeOptions& options, std::span<const fs::path> inputs) {
  if (options.report.empty()) return;
  state_ = std::make_unique<State>(options, inputs);
  if (same_place(options.report, options.output) ||
      same_place(options.report, graph::external_data_path(options.output))) {
    fail<ValueError>("--report {} would replace the INT8 model; choose another name",
                     quote(options.report.string()));
  }
}

void ReportFile::note_plan(graph::Model& model, const graph::Plan& plan,
                           const graph::Calibration& calibration, const Sketches& sketches) {
  if (!state_) return;
  state_->findings.tensors =
      describe_tensors(plan, state_->parts.emplace(model, plan, calibration), sketches);
  if (state_->options.verify > 0) model.save(state_->scratch.emplace().path() / float_file, true);
}

void ReportFile::stage(QuantizeSummary summary, const fs::path& int8_model, const data::Dataset* dataset) {
  if (!state_) return;
  auto& [options, file, findings, parts, scratch] = *state_;
  {
    const graph::Model model = graph::Model::load(int8_model);
    summary.int8_model = {options.output, describe_file(model).bytes};
    if (dataset != nullptr && scratch) model.save(scratch->path() / int8_file, true);
  }
  if (dataset != nullptr && scratch && parts) {
    const Inspection inspection{scratch->path() / float_file, scratch->path() / int8_file, *parts, *dataset,
                                options};
    findings.errors_missing = attempt(measure_errors, inspection, findings);
    findings.times_missing = attempt(measure_times, inspection, findings);
  } else {
    findings.errors_missing = findings.times_missing = dataset == nullptr
                                                           ? "there was no --data to run the models on"
                                                           : "--verify 0 skips running the models";
  }
  scratch.reset();
  file.stage(report::to_html(summary, findings));
}

void ReportFile::commit() {
  if (state_) state_->file.commit();
}

}  // namespace bitgauge::pipeline
