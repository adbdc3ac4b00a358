// A .npy or .npz file, for models with several kinds of input.
#include <algorithm>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "target.h"

namespace bitgauge::fuzz {
namespace {

constexpr std::int64_t most_samples = 5;

/// The bytes that the first input receives.
std::string read(const DataOptions& options, const std::vector<InputSpec>& inputs) {
  const auto dataset = data::open_dataset(options, inputs);
  const auto stream = dataset->stream(most_samples, {});
  std::string received;
  std::int64_t samples = 0;
  while (auto batch = stream->next()) {
    samples += batch->samples;
    require(batch->inputs.size() == inputs.size(), "a batch has a tensor for each input");
    const auto bytes = batch->inputs[0].bytes();
    received.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  require(samples == std::min(most_samples, dataset->summary().available), "every sample arrives");
  return received;
}

}  // namespace

void run(std::string_view bytes) {
  const DataOptions singly{.path = write("samples.npz", bytes), .workers = 0};
  const auto as = [&](DType dtype, bool is_text = false) {
    return [&singly, dtype, is_text] {
      const std::vector<InputSpec> inputs{{"x", dtype, std::nullopt, is_text}};
      require(read(singly, inputs) == read({.path = singly.path, .batch = 3, .workers = 0}, inputs),
              "the batch size changes no value");
    };
  };
  try_each(
      {as(DType::float32), as(DType::float16), as(DType::int32), as(DType::boolean), as(DType::uint32, true),
       [&] { read(singly, {{"x", DType::float64, Dims{2, 3, InputSpec::dynamic}}}); },
       [&] {
         read(singly, {{"x", DType::float32, Dims{InputSpec::dynamic, 3}}, {"y", DType::int64, Dims{2}}});
       }});
}

}  // namespace bitgauge::fuzz
