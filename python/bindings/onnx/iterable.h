#pragma once

#include <memory>
#include <span>

#include "bitgauge/quantize.h"
#include "common/host.h"
#include "data/dataset.h"

namespace bitgauge::python {

/// A dataset that calls `next_batch(input names)` for a list of capsules, until that gives None.
/// The source is read once, here, into a temporary file. The caller does not hold the GIL.
std::unique_ptr<data::Dataset> open_iterable(nb::handle next_batch, std::span<const InputSpec> inputs,
                                             const QuantizeOptions& options);

}  // namespace bitgauge::python
