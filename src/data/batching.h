// What images and arrays share in becoming batches.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bitgauge/data.h"
#include "bitgauge/tensor.h"
#include "core/input_spec.h"

namespace bitgauge::data {

/// "[N, 3, ?, ?]".
std::string shape_text(const Dims& declared);

/// Whether `shape` has the rank of `declared`, and its length on every axis that is not dynamic.
bool fits(const Dims& shape, const Dims& declared);

Dims with_first_axis(std::int64_t length, const Dims& rest);
Dims without_axis(const Dims& shape, int axis);

/// Throws if --batch differs from the `fixed` number of samples that `input` takes in one run.
void check_batch_option(const DataOptions& options, const InputSpec& input, std::int64_t fixed);

/// Throws if a tensor of this shape for `input` passes the limit for one batch. `source` names the data.
void check_batch_bytes(const InputSpec& input, const Dims& shape, const std::string& source);

/// Fills rows [real, rows) of `tensor` by going round its first `real` rows again.
void repeat_rows(Tensor& tensor, std::int64_t real, std::int64_t rows);

int worker_count(const DataOptions& options);

}  // namespace bitgauge::data
