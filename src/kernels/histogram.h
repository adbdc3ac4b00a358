// Counting values into equal bins.
#pragma once

#include <cstdint>
#include <vector>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"
#include "core/range_formulas.h"

namespace bitgauge::kernels {

inline constexpr std::int32_t max_bins = 1 << 20;

/// How many finite values fall in each of `bins` equal parts of `range`, by `formulas::Bins`. float64 is
/// first rounded to float32. On a GPU, it waits for the result.
std::vector<std::int64_t> count_into_bins(const TensorView& tensor, formulas::Interval range,
                                          std::int32_t bins, const Executor& executor);

}  // namespace bitgauge::kernels
