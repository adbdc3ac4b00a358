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
};

/// The samples of `supply` if it can `open` any, or else of `options.path`, with a driver if the model needs
/// one. `model` has been loaded.
std::unique_ptr<data::Dataset> open_samples(const published::Source& model, DataOptions options,
                                            const Supply& supply = {});

}  // namespace bitgauge::drivers
