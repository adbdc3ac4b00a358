#include <algorithm>

#include "bitgauge/quantize.h"
#include "calibrate/pass.h"
#include "core/fail.h"
#include "data/labels.h"
#include "drivers/samples.h"
#include "evaluate/check.h"
#include "evaluate/verdict.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "runtime/inputs.h"
#include "targets/target.h"

namespace bitgauge {
namespace {

/// As `quantize` would see it, so that both judge alike. One that it would refuse can be compared all the
/// same.
evaluation::Original understand(const published::Source& source, const ir::Model& model,
                                const OutputKinds& kinds) {
  ir::Model prepared = model;
  try {
    passes::prepare(prepared);
  } catch (const Error&) {
    prepared = ir::Model(model);
    prepared.tidy();
  }
  return {prepared, source.parts(), source.name(), kinds};
}

/// Whether one tensor could feed both.
bool alike(const InputSpec& first, const InputSpec& second) {
  const auto agree = [](std::int64_t a, std::int64_t b) {
    return a == b || a == InputSpec::dynamic || b == InputSpec::dynamic;
  };
  return first.name == second.name && first.dtype == second.dtype &&
         (!first.shape || !second.shape || std::ranges::equal(*first.shape, *second.shape, agree));
}

void check_alike(const published::Source& reference, const published::Source& quantized) {
  if (reference.parts().size() != quantized.parts().size()) {
    fail("{} has {} model(s) to run, but {} has {}", reference.name(), reference.parts().size(),
         quantized.name(), quantized.parts().size());
  }
  for (auto theirs = quantized.outlines().begin(); const ir::Model& part : reference.outlines()) {
    const ir::Model& other = *theirs++;
    if (std::ranges::equal(inputs_of(part), inputs_of(other), alike)) continue;
    fail("{} takes {}, but {} takes {}", name_of(part), runtime::describe_inputs(inputs_of(part)),
         name_of(other), runtime::describe_inputs(inputs_of(other)));
  }
}

}  // namespace

EvaluateSummary evaluate(const EvaluateOptions& options) {
  using namespace calibration;
  check_counts(options.data, options.threads);
  announce(options.progress, "reading");
  published::Source reference(options.float_model, options.progress);
  published::Source quantized(options.int8_model, options.progress);
  evaluation::Original original = understand(reference, reference.load(), options.output_kinds);
  original.alignment.restrict_to(quantized.load());
  check_alike(reference, quantized);
  const std::optional<Target> target = targets::recorded_in(quantized.outlines().front());

  const auto dataset = drivers::open_samples(reference, options.data);
  const auto labels = options.labels.empty() ? std::vector<std::int64_t>()
                                             : data::read_labels(options.labels, *dataset, options.data.text);
  EvaluateSummary summary{reference.describe(), quantized.describe(), describe(*dataset, options.data)};
  if (targets::recorded_in(reference.outlines().front()) && !target) {
    summary.warnings.push_back(
        fmt::format("the models seem swapped: {} is quantized, and the float one goes first",
                    quote(options.float_model.string())));
  }
  // An accuracy is quoted for a whole test set.
  if (!labels.empty() && !options.data.samples) summary.data.samples = summary.data.available;
  const std::int64_t samples = summary.data.samples;
  const bool size_was_chosen = targets::size_was_chosen(quantized.outlines().front());
  evaluation::Check check(std::move(original), {.samples = {*dataset, samples},
                                                .effort = {.least = samples},
                                                .target = target.value_or(Target{}),
                                                .labels = labels,
                                                .threads = options.threads,
                                                .progress = options.progress,
                                                .size_was_chosen = size_was_chosen});
  const std::string name = quantized.name();
  summary.comparison = check.run(quantized.parts(), name, "comparing");
  check.finish(summary.comparison, quantized.parts(), name, summary.warnings);
  summary.verdict = evaluation::verdict_of(summary.comparison);
  return summary;
}

}  // namespace bitgauge
