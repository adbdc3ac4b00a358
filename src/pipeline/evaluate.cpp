#include <algorithm>

#include "bitgauge/quantize.h"
#include "calibrate/pass.h"
#include "core/fail.h"
#include "data/labels.h"
#include "evaluate/compare.h"
#include "ir/files.h"
#include "pipeline/output_file.h"
#include "runtime/inputs.h"
#include "targets/target.h"

namespace bitgauge {
namespace {

/// What is needed of a model once its weights have been let go.
struct Outline {
  explicit Outline(const ir::Model& model)
      : file(pipeline::describe_file(model)),
        inputs(inputs_of(model)),
        order(model),
        target(targets::recorded_in(model)) {}

  FileSummary file;
  std::vector<InputSpec> inputs;
  ir::ChannelOrder order;
  std::optional<Target> target;
};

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
  using evaluation::compare;
  check_counts(options.data, options.threads);
  announce(options.progress, "reading");
  const Outline reference(ir::load(options.float_model));
  const Outline quantized(ir::load(options.int8_model));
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
  summary.comparison = compare(*dataset,
                               {.float_model = options.float_model,
                                .int8_model = options.int8_model,
                                .int8_name = quote(options.int8_model.string()),
                                .order = reference.order,
                                .target = quantized.target.value_or(Target{}),
                                .samples = summary.data.samples,
                                .labels = labels,
                                .threads = options.threads,
                                .progress = options.progress},
                               summary.warnings);
  return summary;
}

}  // namespace bitgauge
