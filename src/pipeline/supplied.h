// `quantize` on samples that are not in files.
#pragma once

#include "bitgauge/quantize.h"
#include "drivers/samples.h"

namespace bitgauge::pipeline {

/// `supply`, if it can open a dataset, stands in for `options.data.path`. That is streamed to calibrate, and
/// again for rescaled tensors, the budget, verification and the report.
QuantizeSummary quantize_from(const drivers::Supply& supply, const QuantizeOptions& options);

}  // namespace bitgauge::pipeline
