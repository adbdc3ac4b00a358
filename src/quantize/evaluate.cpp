#include <fmt/ranges.h>

#include <algorithm>

#include "bitgauge/quantize.h"
#include "core/fail.h"
#include "data/labels.h"
#include "graph/write_qdq.h"
#include "quantize/compare.h"
#include "quantize/output_file.h"
#include "quantize/pass.h"

namespace bitgauge {
namespace {

/// What is needed of a model once its weights have been let go.
struct Outline {
  explicit Outline(const graph::Model& model)
      : file(pipeline::describe_file(model)), inputs(model.inputs()), target(graph::target_of(model)) {}

  std::string signature() const {
    std::vector<std::string> parts;
    parts.reserve(inputs.size());
    for (const InputSpec& input : inputs)
      parts.push_back(fmt::format("{} {}", name_of(input.dtype), quote(input.name)));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  FileSummary file;
  std::vector<InputSpec> inputs;
  Target target;
};

}  // namespace

EvaluateSummary evaluate(const EvaluateOptions& options) {
  using namespace pipeline;
  check_counts(options.data, options.threads);
  announce(options.progress, "reading");
  const Outline reference(graph::Model::load(options.float_model));
  const Outline quantized(graph::Model::load(options.int8_model));
  if (reference.signature() != quantized.signature()) {
    fail("{} takes {}, but {} takes {}", quote(options.float_model.string()), reference.signature(),
         quote(options.int8_model.string()), quantized.signature());
  }

  const auto dataset = data::open_dataset(options.data, reference.inputs);
  const auto labels =
      options.labels.empty() ? std::vector<std::int64_t>() : data::read_labels(options.labels, *dataset);
  EvaluateSummary summary{reference.file, quantized.file, describe(*dataset, options.data)};
  summary.comparison = compare(*dataset,
                               {.float_model = options.float_model,
                                .int8_model = options.int8_model,
                                .int8_name = quote(options.int8_model.string()),
                                .target = quantized.target,
                                .samples = summary.data.samples,
                                .labels = labels,
                                .threads = options.threads,
                                .progress = options.progress},
                               summary.warnings);
  return summary;
}

}  // namespace bitgauge
