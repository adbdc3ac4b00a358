// Fitting samples to a model as it is published.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "data/dataset.h"
#include "published/source.h"

namespace bitgauge::drivers {

/// Arrays that are not in files.
struct Supply {
  /// Makes the dataset for these inputs.
  std::function<std::unique_ptr<data::Dataset>(std::span<const InputSpec> inputs)> open;
  /// Those of the arrays of one batch. An array that goes by its place has an empty one.
  std::vector<std::string> names;
  /// How many tokens a decoder reads one by one, if not as many as usual. Every sample has more.
  std::optional<std::int64_t> steps;
};

/// The samples of `supply` if it can `open` any, or else of `options.path`, with a driver if the model needs
/// one. `model` has been loaded.
std::unique_ptr<data::Dataset> open_samples(const published::Source& model, DataOptions options,
                                            const Supply& supply = {});

/// Whether a loaded model is a language model with a cache of keys and values, and no encoder.
bool is_decoder(const published::Source& model);

}  // namespace bitgauge::drivers
