#pragma once

#include <memory>

#include "data/dataset.h"
#include "data/listing.h"

namespace bitgauge::data {

std::unique_ptr<Dataset> open_text(Listing listing, const DataOptions& options, const Consumer& model);

/// The flag of the first text option that is set, or nothing.
const char* text_flag(const TextOptions& text);

}  // namespace bitgauge::data
