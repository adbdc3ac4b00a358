#include "quantize/inspect/report_file.h"

#include "core/fail.h"
#include "quantize/inspect/distributions.h"
#include "quantize/output_file.h"
#include "report/html.h"

namespace bitgauge::pipeline {
namespace {

namespace fs = std::filesystem;

/// Neither file need exist yet.
bool same_place(const fs::path& first, const fs::path& second) {
  std::error_code error;
  const auto place = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  return place(first) == place(second);
}

}  // namespace

struct ReportFile::State {
  State(const QuantizeOptions& options, std::span<const fs::path> inputs)
      : options(options), file(options.report, inputs) {}

  const QuantizeOptions& options;
  OutputFile file;
  report::Findings findings;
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

void ReportFile::note_plan(const graph::Model& /*model*/, const graph::Plan& plan, const Sketches& sketches) {
  if (!state_) return;
  for (const auto& [name, tensor] : plan.tensors) {
    const auto sketch = sketches.find(name);
    state_->findings.tensors.push_back(
        describe_tensor(name, tensor.parameters, sketch == sketches.end() ? nullptr : &sketch->second));
  }
}

void ReportFile::stage(QuantizeSummary summary, const fs::path& int8_model,
                       const data::Dataset* /*dataset*/) {
  if (!state_) return;
  summary.int8_model = {state_->options.output, describe_file(graph::Model::load(int8_model)).bytes};
  state_->file.stage(report::to_html(summary, state_->findings));
}

void ReportFile::commit() {
  if (state_) state_->file.commit();
}

}  // namespace bitgauge::pipeline
