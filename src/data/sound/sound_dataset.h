#pragma once

#include "data/dataset.h"
#include "data/listing.h"

namespace bitgauge::data {

std::unique_ptr<Dataset> open_sound(Listing listing, const DataOptions& options, const Consumer& model);

}  // namespace bitgauge::data
