#pragma once

#include "data/dataset.h"
#include "data/listing.h"

namespace bitgauge::data {

std::unique_ptr<Dataset> open_arrays(Listing listing, const DataOptions& options,
                                     std::span<const InputSpec> inputs);

}  // namespace bitgauge::data
