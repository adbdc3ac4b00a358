#include "evaluate/conversion.h"

#include <algorithm>

#include "core/fail.h"
#include "evaluate/score.h"
#include "ir/files.h"
#include "ir/operators.h"
#include "passes/prepare.h"

namespace bitgauge::evaluation {
namespace {

/// Another operator set can lead to other fusions, and so to other rounding errors. In float16 those are near
/// this.
constexpr double least_decibels = 40;

bool is_random(const ir::Node* node) {
  return has(*node, ir::Trait::draws_numbers) && (!node->is("Dropout") || node->input(2) != nullptr);
}

}  // namespace

void check_conversion(const std::filesystem::path& path, const data::Batch& batch, int threads) {
  const std::string name = quote(path.string());
  const std::vector<Tensor> expected =
      runtime::Session(path, reference_options(threads), name).run(batch.inputs).outputs;
  ir::Model model = ir::load(path);
  const int given = model.opset();
  passes::convert(model);
  if (std::ranges::any_of(model.nodes(), is_random)) return;
  const runtime::Session converted(model, reference_options(threads), "the converted form of " + name);
  const std::vector<Tensor> actual = converted.run(batch.inputs).outputs;
  for (std::size_t index = 0; index < std::min(expected.size(), actual.size()); ++index) {
    NoiseMeter meter;
    meter.add(Values(expected[index], batch.samples, batch.rows),
              Values(actual[index], batch.samples, batch.rows));
    const std::optional<OutputNoise> noise = meter.result("");
    if (meter.mismatched_batches() == 0 && meter.non_finite() == 0 &&
        (!noise || noise->sqnr >= least_decibels))
      continue;
    fail(
        "{} cannot be quantized: converting it from operator set {} to {} changes output {}; export it with "
        "set {}",
        name, given, model.opset(), quote(converted.output_names()[index]), model.opset());
  }
}

}  // namespace bitgauge::evaluation
