// `quantize` on samples that are not in files.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "bitgauge/quantize.h"
#include "data/dataset.h"

namespace bitgauge::pipeline {

/// Makes the dataset for a model with these inputs.
using DataSource = std::function<std::unique_ptr<data::Dataset>(std::span<const InputSpec> inputs)>;

/// `source`, if set, stands in for `options.data.path`. Its dataset is streamed to calibrate, and again for
/// rescaled tensors, the budget, verification and the report.
QuantizeSummary quantize_from(const DataSource& source, const QuantizeOptions& options);

}  // namespace bitgauge::pipeline
