// One pass over a dataset, with progress.
#pragma once

#include <functional>
#include <string_view>

#include "bitgauge/quantize.h"
#include "data/dataset.h"

namespace bitgauge::pipeline {

inline void announce(const Progress& progress, std::string_view stage, std::int64_t done = 0,
                     std::int64_t total = 0) {
  if (progress) progress(stage, done, total);
}

/// Throws ValueError for a count of samples or threads that is out of bounds.
void check_counts(const DataOptions& data, int threads);

/// Describes a pass that `options` ask for.
DataSummary describe(const data::Dataset& dataset, const DataOptions& options);

/// Gives `body` each batch of a pass over `samples` samples. An Error that it throws gains the batch's file.
void for_each_batch(const data::Dataset& dataset, std::int64_t samples, std::string_view stage,
                    const Progress& progress, const std::function<void(data::Batch&)>& body);

}  // namespace bitgauge::pipeline
