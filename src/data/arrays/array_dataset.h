#pragma once

#include "data/dataset.h"
#include "data/listing.h"

namespace bitgauge::data {

std::unique_ptr<Dataset> open_arrays(Listing listing, const DataOptions& options,
                                     std::span<const InputSpec> inputs);

/// The names of the arrays in the first file or set. A .npy file has none, and a nameless .pb file gives an
/// empty one.
std::vector<std::string> array_names(const Listing& listing);

}  // namespace bitgauge::data
