#include "evaluate/conversion.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "data/driver.h"
#include "evaluate/power.h"
#include "evaluate/sample.h"
#include "evaluate/sessions.h"
#include "ir/files.h"
#include "passes/prepare.h"
#include "passes/random_numbers.h"
#include "runtime/chain.h"

namespace bitgauge::evaluation {
namespace {

/// Another operator set can lead to other fusions, and so to other rounding errors. In float16 those are near
/// this.
constexpr double least_decibels = 40;

bool differ(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return true;
  const FloatValues theirs(expected);
  const FloatValues ours(actual);
  Power power;
  for (std::size_t i = 0; i < theirs.values.size(); ++i) {
    if (std::isfinite(theirs.values[i]) && !std::isfinite(ours.values[i])) return true;
    power.add(theirs.values[i], ours.values[i]);
  }
  return power.decibels() < least_decibels;
}

}  // namespace

void check_conversion(const std::filesystem::path& path, const data::Driver* driver, const data::Batch& batch,
                      int threads) {
  const std::string name = quote(path.string());
  const auto run = [&](const runtime::Chain& chain) {
    return drive(
        driver, batch.inputs, [&](std::span<const Tensor> inputs) { return chain.run(inputs).outputs; },
        data::Extent::brief);
  };
  ir::Model model = ir::load(path);
  const int given = model.opset();
  passes::convert(model);
  if (std::ranges::any_of(model.nodes(), passes::draws_numbers)) return;
  const int converted = model.opset();
  const runtime::SessionOptions options = reference_options(threads, ir::bytes_of(model));
  std::vector<std::string> names;
  const std::vector<Tensor> actual = [&] {
    std::vector<runtime::Session> parts;
    parts.emplace_back(std::exchange(model, {}), options, "the converted form of " + name);
    const runtime::Chain chain(std::move(parts));
    names = driver != nullptr ? driver->output_names() : chain.output_names();
    return run(chain);
  }();
  const std::vector<Tensor> expected =
      run(options.weights == runtime::Weights::mapped ? runtime::Chain::lean({&path, 1}, options, name)
                                                      : runtime::Chain({&path, 1}, options, name));
  for (std::size_t index = 0; index < std::min(expected.size(), actual.size()); ++index) {
    if (!differ(expected[index], actual[index])) continue;
    fail(
        "{} cannot be quantized: converting it from operator set {} to {} changes output {}; export it with "
        "set {}",
        name, given, converted, quote(names[index]), converted);
  }
}

}  // namespace bitgauge::evaluation
