#include <algorithm>

#include "bitgauge/quantize.h"
#include "calibrate/pass.h"
#include "core/fail.h"
#include "data/labels.h"
#include "evaluate/check.h"
#include "evaluate/verdict.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "pipeline/output_file.h"
#include "runtime/inputs.h"
#include "targets/target.h"

namespace bitgauge {
namespace {

/// What is needed of a model once its weights have been let go.
struct Outline {
  explicit Outline(const ir::Model& model)
      : file(pipeline::describe_file(model)), inputs(inputs_of(model)), target(targets::recorded_in(model)) {}

  FileSummary file;
  std::vector<InputSpec> inputs;
  std::optional<Target> target;
};

/// As `quantize` would see it, so that both judge alike. One that it would refuse can be compared all the
/// same.
evaluation::Original understand(const ir::Model& model, const OutputKinds& kinds) {
  ir::Model prepared = model;
  try {
    passes::prepare(prepared);
  } catch (const Error&) {
    prepared = ir::Model(model);
    prepared.tidy();
  }
  return {prepared, kinds};
}

/// Whether one tensor could feed both.
bool alike(const InputSpec& first, const InputSpec& second) {
  const auto agree = [](std::int64_t a, std::int64_t b) {
    return a == b || a == InputSpec::dynamic || b == InputSpec::dynamic;
  };
  return first.name == second.name && first.dtype == second.dtype &&
         (!first.shape || !second.shape || std::ranges::equal(*first.shape, *second.shape, agree));
}

}  // namespace

EvaluateSummary evaluate(const EvaluateOptions& options) {
  using namespace calibration;
  check_counts(options.data, options.threads);
  announce(options.progress, "reading");
  ir::Model model = ir::load(options.float_model);
  const Outline reference(model);
  evaluation::Original original = understand(model, options.output_kinds);
  model = {};
  model = ir::load(options.int8_model);
  const Outline quantized(model);
  original.alignment.restrict_to(model);
  model = {};
  if (!std::ranges::equal(reference.inputs, quantized.inputs, alike)) {
    fail("{} takes {}, but {} takes {}", quote(options.float_model.string()),
         runtime::describe_inputs(reference.inputs), quote(options.int8_model.string()),
         runtime::describe_inputs(quantized.inputs));
  }

  const auto dataset = data::open_dataset(options.data, reference.inputs);
  const auto labels =
      options.labels.empty() ? std::vector<std::int64_t>() : data::read_labels(options.labels, *dataset);
  EvaluateSummary summary{reference.file, quantized.file, describe(*dataset, options.data)};
  if (reference.target && !quantized.target) {
    summary.warnings.push_back(
        fmt::format("the models seem swapped: {} is INT8, and the float one goes first",
                    quote(options.float_model.string())));
  }
  const std::int64_t samples = summary.data.samples;
  evaluation::Check check(std::move(original), {.samples = {*dataset, samples},
                                                .effort = {.least = samples},
                                                .target = quantized.target.value_or(Target{}),
                                                .labels = labels,
                                                .threads = options.threads,
                                                .progress = options.progress});
  const std::string name = quote(options.int8_model.string());
  summary.comparison = check.run(options.int8_model, name, "comparing");
  check.finish(summary.comparison, options.int8_model, name, summary.warnings);
  summary.verdict = evaluation::verdict_of(summary.comparison);
  return summary;
}

}  // namespace bitgauge
